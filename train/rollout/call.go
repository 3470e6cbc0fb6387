package rollout

import "strings"

// A Tool is what an action asks for. Its name is also its tag.
type Tool string

// The tools. An action that holds no complete pair of tags is Invalid.
const (
	Search  Tool = "search"
	Answer  Tool = "answer"
	Invalid Tool = "invalid"
)

var tools = []Tool{Search, Answer}

func (t Tool) opening() string { return "<" + string(t) + ">" }
func (t Tool) closing() string { return "</" + string(t) + ">" }

// A Call is an action, parsed.
type Call struct {
	Tool     Tool   `json:"tool"`
	Argument string `json:"argument"`
}

// parseCall finds the pair of tags that closes first, which is where sampling stops.
// If its tag was opened twice, the later one counts: a model often names a tag as it thinks.
func parseCall(text string) Call {
	call := Call{Tool: Invalid}
	for _, tool := range tools {
		before, _, closed := strings.Cut(text, tool.closing())
		if start := strings.LastIndex(before, tool.opening()); closed && start >= 0 {
			call, text = Call{tool, strings.TrimSpace(before[start+len(tool.opening()):])}, before
		}
	}
	return call
}

// StopStrings returns the tags that end an action.
func StopStrings() (stops []string) {
	for _, tool := range tools {
		stops = append(stops, tool.closing())
	}
	return stops
}
