package scripted

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
)

// Env returns an environment with Search-R1's limits and terse wording.
func Env(sampler lm.Sampler, searcher search.Searcher) *rollout.Env {
	return &rollout.Env{
		Sampler: sampler, Searcher: searcher, Tokenizer: Tokenizer{}, Temperature: 1,
		Protocol: rollout.Protocol{
			Prompt: "Q: {question}", Observation: "<information>{passages}</information>", Passage: "{number}{title} {text}\n",
			Reminder: " Again.", ForcedAnswer: " <answer>", OnFullContext: rollout.ForceAnswer,
			Turns: 4, Top: 3, TurnTokens: 500, ObservationTokens: 500, AnswerTokens: 16, Context: 4096,
		},
	}
}

// Task returns a task with these gold answers.
func Task(question string, answers ...string) *rollout.Task {
	return &rollout.Task{Question: dataset.Question{ID: "0", Text: question, Answers: answers}}
}
