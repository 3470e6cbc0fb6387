package rollout

import (
	"errors"
	"fmt"
	"strings"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/train/internal/thought"
)

// A Protocol is the wording and the limits of an episode.
type Protocol struct {
	// How the model calls tools: with `tags` inside one long reply, as the papers do, or with its chat template's `native`
	// [tool calls](native.md). If `model` is a run, the default is that run's.
	Kind string `yaml:"protocol" json:"-"`
	// The [chat template](search-r1.md#templates) to use in place of the model's: Jinja text, or `none` for the bare prompt. On the command
	// line and in a config it may also name a file. If it is empty, the model's own is used.
	Template string `yaml:"template"`
	// Whether the chat template lets the model [think](search-r1.md#thinking) before its first action: `on`, `off`, or `auto` for the
	// template's own default. It is passed as `enable_thinking`.
	Thinking string `yaml:"thinking"`
	// The system message of each episode. If empty, the default of the model's chat template applies.
	System string `yaml:"system"`
	// The user message that starts each episode. It must hold `{question}`. If it also holds `{passages}`, the question is searched first,
	// and the results are put there.
	Prompt string `yaml:"prompt"`
	// If true, each episode starts from [its row's own `prompt`](search-r1.md#a-papers-own-protocol), as Search-R1's and verl's Parquet
	// files have it, in place of `episode.system`, `episode.prompt` and the descriptions of `tools`.
	PromptFromData bool `yaml:"prompt_from_data" json:",omitempty"`
	// The text that wraps a tool's results before they are added to the episode. It must hold `{passages}`. The `native` protocol
	// leaves that to the chat template.
	Observation string `yaml:"observation"`
	// The template for one retrieved passage. It must hold `{text}`, and may hold `{number}`, `{title}`, `{heading}` and `{title_line}`.
	// The heading is the title and a full stop, or nothing if there is no title. The title line is the title in quotes, unless the corpus's
	// `contents` has it without.
	Passage string `yaml:"passage"`
	// The text added to the episode after an action that holds neither a tool call nor an answer. The `native` protocol uses
	// `episode.tool_error` instead.
	Reminder string `yaml:"reminder"`
	// The text added to make the model answer when the context is full and `episode.on_full_context` is `answer`. It must end with
	// `<answer>`. The `native` protocol uses `episode.tool_error` instead.
	ForcedAnswer string `yaml:"forced_answer"`
	// The text that takes the place of an old observation's passages when `episode.on_full_context` is `forget`.
	Forgotten string `yaml:"forgotten"`

	// The most actions in an episode that get a reply, counting tool calls and invalid actions (Search-R1's `max_turns`). The model then
	// has one more action in which to answer.
	Turns int `yaml:"turns"`
	// The most calls in one action that are run under the `native` protocol (verl's `max_parallel_calls`). Each further call gets an error.
	ParallelCalls int `yaml:"parallel_calls" json:"-"`
	// Passages that each search returns (Search-R1's `topk`).
	Top int `yaml:"top"`
	// The most tokens that the model may generate in one turn.
	TurnTokens int `yaml:"turn_tokens"`
	// The most tokens in a tool's reply, with its wrapping (Search-R1's `max_obs_length`). To fit, the longest passages are shortened
	// first, and then the last ones are left out.
	ObservationTokens int `yaml:"observation_tokens"`
	// If true, a reply that is too long simply loses its last tokens, as in Search-R1's code, even though its closing tag goes with them.
	CutAtLimit bool `yaml:"cut_at_limit" json:",omitempty"`
	// The most tokens in a forced answer. They are reserved in the context when `episode.on_full_context` is `answer` or `forget`.
	AnswerTokens int `yaml:"answer_tokens"`
	// The most tokens in a whole episode, with its prompt and observations. 0 means 2048 on a CPU, and on a GPU enough for a prompt of 512
	// and every turn at its limit, kept between 4096 and 32768. It is never more than the model's own limit.
	Context int `yaml:"context"`

	// What happens to an episode that fills its context. `answer` makes the model answer at once, `zero` ends the episode with no answer,
	// and `drop` also leaves it out of training. `forget` [replaces the oldest observations](long-episodes.md#forgetting) and goes on.
	OnFullContext FullContext `yaml:"on_full_context"`

	// The [built-in tools](searchmaster.md#tools) that the model may call: `search`, `search,open` or `search,open,find`.
	Tools string `yaml:"tools"`
	// The most bytes of each passage that a search shows, taken where it has the most of the query's words. 0 shows whole passages.
	SnippetBytes int `yaml:"snippet_bytes"`
	// The title above a page that the `open` or `find` tool shows. It must hold `{page}`, and may hold `{pages}` and `{title}`.
	PageTitle string `yaml:"page_title"`
	// The reply to an `open` or `find` call that fails, such as one for an unknown title, and to a `native` call that cannot be run.
	// It must hold `{cause}`.
	ToolError string `yaml:"tool_error"`
}

// The kinds of protocol. An empty one is Tags.
const (
	Tags   = "tags"
	Native = "native"
)

func (p Protocol) isNative() bool { return p.Kind == Native }

// NoTemplate is the Template under which a base model gets the bare prompt.
const NoTemplate = "none"

// FullContext says what becomes of an episode that fills its context.
type FullContext string

// The choices for a full context.
const (
	ForceAnswer FullContext = "answer" // the policy is made to answer at once, even after its last turn
	ScoreZero   FullContext = "zero"   // it ends with no answer
	LeaveOut    FullContext = "drop"   // it ends with no answer, and is not trained
	Forget      FullContext = "forget" // its oldest observations give way, and only when that is not enough is it made to answer
)

func (p Protocol) mayForceAnswer() bool {
	return p.OnFullContext == ForceAnswer || p.OnFullContext == Forget
}

// Validate names the first field that is wrong, by its key.
func (p Protocol) Validate() error {
	switch {
	case p.Kind != "" && p.Kind != Tags && p.Kind != Native:
		return fmt.Errorf("protocol is %q, and must be tags or native", p.Kind)
	case p.isNative() && p.Template == NoTemplate:
		return errors.New("protocol is native, which needs a chat template, and episode.template is none")
	case p.isNative() && Search.isPairedIn(p.System+p.Prompt):
		return errors.New("protocol is native, but episode.prompt or episode.system asks for <search> tags, which then call nothing")
	case p.isNative() && p.ParallelCalls < 1:
		return errors.New("parallel_calls must be at least 1")
	case p.Turns < 0:
		return errors.New("turns must not be negative")
	case p.Top < 1:
		return errors.New("top must be at least 1")
	case p.TurnTokens < 1:
		return errors.New("turn_tokens must be at least 1")
	case p.ObservationTokens < 1:
		return errors.New("observation_tokens must be at least 1")
	case p.AnswerTokens < 1:
		return errors.New("answer_tokens must be at least 1")
	case !p.mayForceAnswer() && p.OnFullContext != ScoreZero && p.OnFullContext != LeaveOut:
		return fmt.Errorf("on_full_context is %q, and must be answer, zero, drop or forget", p.OnFullContext)
	case toolSets[p.Tools] == nil:
		return fmt.Errorf(`tools is %q, and must be "search", "search,open" or "search,open,find"`, p.Tools)
	case !strings.HasSuffix(strings.TrimSpace(p.ForcedAnswer), Answer.opening()):
		return errors.New("forced_answer must end with " + Answer.opening())
	}
	templates := [][]string{
		{"prompt", p.Prompt, "question", "passages"},
		{"observation", p.Observation, "passages"},
		{"passage", p.Passage, "text", "title", "heading", "title_line", "number"},
	}
	if p.Offers(Open) {
		templates = append(templates, []string{"page_title", p.PageTitle, "page", "pages", "title"})
	}
	if p.Offers(Open) || p.isNative() {
		templates = append(templates, []string{"tool_error", p.ToolError, "cause"})
	}
	for _, t := range templates {
		if err := template.Check(t[1], t[2], t[3:]...); err != nil {
			return fmt.Errorf("%s %w", t[0], err)
		}
	}
	return thought.Check(p.Thinking)
}
