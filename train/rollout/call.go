package rollout

import (
	"slices"
	"strings"
)

// A Tool is what an action asks for. Its name is also its tag.
type Tool string

// The tools. An action that holds no complete pair of tags is Invalid.
const (
	Search  Tool = "search"
	Open    Tool = "open"
	Find    Tool = "find"
	Answer  Tool = "answer"
	Invalid Tool = "invalid"
)

// toolSets lists the values of Protocol.Tools.
var toolSets = map[string][]Tool{
	"":                 {Search, Answer},
	"search":           {Search, Answer},
	"search,open":      {Search, Open, Answer},
	"search,open,find": {Search, Open, Find, Answer},
}

// Offers reports whether the policy may use a tool.
func (p Protocol) Offers(tool Tool) bool { return slices.Contains(toolSets[p.Tools], tool) }

func (t Tool) opening() string { return "<" + string(t) + ">" }
func (t Tool) closing() string { return "</" + string(t) + ">" }

func (t Tool) isPairedIn(text string) bool {
	return strings.Contains(text, t.opening()) && strings.Contains(text, t.closing())
}

// A Call is an action, parsed.
type Call struct {
	Tool     Tool   `json:"tool"`
	Argument string `json:"argument"`
}

// parseCall finds the pair of tags that closes first, which is where sampling stops.
// If its tag was opened twice, the later one counts: a model often names a tag as it thinks.
func (e *Env) parseCall(text string) Call {
	call := Call{Tool: Invalid}
	for _, tool := range e.tools() {
		before, _, closed := strings.Cut(text, tool.closing())
		if start := strings.LastIndex(before, tool.opening()); closed && start >= 0 {
			call = Call{tool, strings.TrimSpace(before[start+len(tool.opening()):])}
			text = before
		}
	}
	return call
}

// Stops returns the tags that end an action, those of the own tools included. A native action ends only at an end token.
func (e *Env) Stops() (stops []string) {
	if e.isNative() {
		return []string{}
	}
	for _, tool := range e.tools() {
		stops = append(stops, tool.closing())
	}
	return stops
}
