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
	Kind              string `yaml:"kind"`               // or `demo`: rules that know the facts of the demo's world of this `seed`
	ReplyTokens       int    `yaml:"reply_tokens"`       // its longest reply
	HistoryCharacters int    `yaml:"history_characters"` // that it sees of each earlier observation

	ThinkPrompt   string `yaml:"think_prompt"`   // rates a thought
	QueryPrompt   string `yaml:"query_prompt"`   // rates a query
	AnswerPrompt  string `yaml:"answer_prompt"`  // rates an answer
	ResultsPrompt string `yaml:"results_prompt"` // says whether hits suffice for a query
	TaskPrompt    string `yaml:"task_prompt"`    // says whether a proposed task is valid; `{text}` is its chain
	GuessPrompt   string `yaml:"guess_prompt"`   // asks for an answer from memory; takes `{question}`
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
