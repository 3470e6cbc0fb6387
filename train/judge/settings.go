package judge

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// The kinds of judge.
const (
	Chat = "chat" // the model of the chat settings
	Demo = "demo" // rules that know the facts of the demo's world
)

// Settings say who judges, and how a model is asked. Each prompt but the last takes {text},
// and may take {question}, {gold}, {history} and {passages}.
type Settings struct {
	// What acts as the judge. `chat` is the model of the `chat` settings, and `demo` is a set of rules that know the facts of the made-up
	// world of `forage demo` with the run's `seed`.
	Kind string `yaml:"kind"`
	// The most tokens in one reply of the judge.
	ReplyTokens int `yaml:"reply_tokens"`
	// Characters of each earlier observation that the judge is shown in `{history}`. 0 shows none.
	HistoryCharacters int `yaml:"history_characters"`

	// The prompt that asks the judge to score one of the policy's thoughts as -1, 0 or 1. It must hold `{text}`, the thought, and may hold
	// `{question}`, `{history}`, `{gold}` and `{passages}`.
	ThinkPrompt string `yaml:"think_prompt"`
	// The prompt that asks the judge to score a search query as -1, 0 or 1. It must hold `{text}`, the query, and may hold `{question}`,
	// `{history}`, `{gold}` and `{passages}`.
	QueryPrompt string `yaml:"query_prompt"`
	// The prompt that asks the judge to score an answer as wrong (-1), partly right (0) or right (1). It must hold `{text}`, the answer,
	// and may hold `{question}`, `{gold}`, `{history}` and `{passages}`.
	AnswerPrompt string `yaml:"answer_prompt"`
	// The prompt that asks the judge whether a search's results hold what its query asks for, in `forage synth simulator`. It must hold
	// `{text}`, the query, and may hold `{passages}`, `{question}`, `{gold}` and `{history}`.
	ResultsPrompt string `yaml:"results_prompt"`
	// The prompt that asks the judge whether a task proposed in self-play is valid. It must hold `{text}`, the task's chain of evidence,
	// and may hold `{question}`, `{gold}`, `{passages}` and `{history}`.
	TaskPrompt string `yaml:"task_prompt"`
	// The prompt that asks the judge to answer a proposed question without searching, for `selfplay.check_unknown`. It must hold
	// `{question}`.
	GuessPrompt string `yaml:"guess_prompt"`
}

// Defaults returns the settings for a chat model.
func Defaults() Settings {
	return Settings{
		Kind: Chat, ReplyTokens: 256, HistoryCharacters: 300,
		ThinkPrompt: thinkPrompt, QueryPrompt: queryPrompt, AnswerPrompt: answerPrompt,
		ResultsPrompt: resultsPrompt, TaskPrompt: taskPrompt, GuessPrompt: guessPrompt,
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch {
	case s.Kind != Chat && s.Kind != Demo:
		return fmt.Errorf("kind is %q, and must be chat or demo", s.Kind)
	case s.ReplyTokens < 1:
		return errors.New("reply_tokens must be at least 1")
	}
	for _, t := range []struct{ key, prompt string }{
		{"think_prompt", s.ThinkPrompt},
		{"query_prompt", s.QueryPrompt},
		{"answer_prompt", s.AnswerPrompt},
		{"results_prompt", s.ResultsPrompt},
		{"task_prompt", s.TaskPrompt},
	} {
		if err := template.Check(t.prompt, "text", "question", "gold", "history", "passages"); err != nil {
			return fmt.Errorf("%s %w", t.key, err)
		}
	}
	if err := template.Check(s.GuessPrompt, "question"); err != nil {
		return fmt.Errorf("guess_prompt %w", err)
	}
	return nil
}
