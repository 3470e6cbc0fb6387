package rollout

import (
	"errors"
	"fmt"
	"strings"

	"github.com/forage/forage/internal/template"
)

// A Protocol is the wording and the limits of an episode.
type Protocol struct {
	System       string `yaml:"system"`        // the system message; by default the chat template's
	Prompt       string `yaml:"prompt"`        // the user message; takes `{question}`. With `{passages}`, the question is searched first
	Observation  string `yaml:"observation"`   // the reply to a search; takes `{passages}`
	Passage      string `yaml:"passage"`       // one hit; takes `{text}`, `{number}`, `{title}`, and `{heading}`: the title and a full stop, if there is a title
	Reminder     string `yaml:"reminder"`      // the reply to an invalid action
	ForcedAnswer string `yaml:"forced_answer"` // opens an answer when the context is full; ends with `<answer>`

	Turns             int `yaml:"turns"`              // actions that get a reply; one more follows
	Top               int `yaml:"top"`                // hits a search
	TurnTokens        int `yaml:"turn_tokens"`        // the longest action
	ObservationTokens int `yaml:"observation_tokens"` // the longest reply to a search
	AnswerTokens      int `yaml:"answer_tokens"`      // held back for a forced answer
	Context           int `yaml:"context"`            // the longest episode. 0 is 2048 on a CPU. On a GPU it holds a prompt of 512 and every turn at its limit, from 4096 to 32768. Neither passes the model's limit

	OnFullContext FullContext `yaml:"on_full_context"` // `answer` forces one; `zero` ends with no answer; `drop` also leaves the episode out of training

	Tools        string `yaml:"tools"`         // or `search,open`, or `search,open,find`: see [the tools](searchmaster.md#tools)
	SnippetBytes int    `yaml:"snippet_bytes"` // the bytes of a hit that a search shows; 0 is all
	PageTitle    string `yaml:"page_title"`    // the title of a page; takes `{title}`, `{page}` and `{pages}`
	ToolError    string `yaml:"tool_error"`    // the reply to an `open` or `find` that cannot be met; takes `{cause}`
}

// FullContext says what becomes of an episode that fills its context.
type FullContext string

// The choices for a full context.
const (
	ForceAnswer FullContext = "answer" // the policy is made to answer at once, even after its last turn
	ScoreZero   FullContext = "zero"   // it ends with no answer
	LeaveOut    FullContext = "drop"   // it ends with no answer, and is not trained
)

// Validate names the first field that is wrong, by its key.
func (p Protocol) Validate() error {
	switch {
	case p.Turns < 0:
		return errors.New("turns must not be negative")
	case min(p.Top, p.TurnTokens, p.ObservationTokens, p.AnswerTokens) < 1:
		return errors.New("top, turn_tokens, observation_tokens and answer_tokens must be at least 1")
	case p.OnFullContext != ForceAnswer && p.OnFullContext != ScoreZero && p.OnFullContext != LeaveOut:
		return fmt.Errorf("on_full_context is %q, and must be answer, zero or drop", p.OnFullContext)
	case toolSets[p.Tools] == nil:
		return fmt.Errorf("tools is %q, and must be search, search,open or search,open,find", p.Tools)
	case !strings.HasSuffix(strings.TrimSpace(p.ForcedAnswer), Answer.opening()):
		return errors.New("forced_answer must end with " + Answer.opening())
	}
	templates := [][]string{
		{"prompt", p.Prompt, "question", "passages"},
		{"observation", p.Observation, "passages"},
		{"passage", p.Passage, "text", "title", "heading", "number"},
	}
	if p.Offers(Open) {
		templates = append(templates,
			[]string{"page_title", p.PageTitle, "page", "pages", "title"},
			[]string{"tool_error", p.ToolError, "cause"},
		)
	}
	for _, t := range templates {
		if err := template.Check(t[1], t[2], t[3:]...); err != nil {
			return fmt.Errorf("%s %w", t[0], err)
		}
	}
	return nil
}
