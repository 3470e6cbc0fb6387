package synth

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings holds the prompts and thresholds of the pipelines.
type Settings struct {
	Temperature float64          `yaml:"temperature"` // of writing; rewording and checking are greedy
	ReplyTokens int              `yaml:"reply_tokens"`
	Queries     QuerySettings    `yaml:"queries"`
	Questions   QuestionSettings `yaml:"questions"`
	Simulator   SearchSettings   `yaml:"simulator"`
}

// SearchSettings are those of Searches.
type SearchSettings struct {
	Rollouts int `yaml:"rollouts"`
	// SecondPage is the share of the queries that take the results after the first: a source of noisy ones.
	SecondPage float64 `yaml:"second_page"`
}

// QuerySettings are those of SearchKeys.
type QuerySettings struct {
	Count          int    `yaml:"count"`           // a sub-question
	QuestionPrompt string `yaml:"question_prompt"` // takes {step} and {question}
	Prompt         string `yaml:"prompt"`          // takes {question} and {count}
}

// QuestionSettings are those of Anchors and NewQuestions.
type QuestionSettings struct {
	Rollouts    int     `yaml:"rollouts"`
	AnchorShare float64 `yaml:"anchor_share"`
	MaxAnchors  int     `yaml:"max_anchors"`

	MaxSimilarity  float64 `yaml:"max_similarity"`
	MinOracleF1    float64 `yaml:"min_oracle_f1"`
	MinRetrievalF1 float64 `yaml:"min_retrieval_f1"`
	Top            int     `yaml:"top"`

	Prompt       string `yaml:"prompt"`        // takes {passages} and {question}
	ReaderPrompt string `yaml:"reader_prompt"` // likewise
}

// Defaults has the papers' numbers where they give any. The prompts teach by example, which small models need.
func Defaults() Settings {
	return Settings{
		Temperature: 0.7, ReplyTokens: 256, Simulator: SearchSettings{Rollouts: 1},
		Queries: QuerySettings{Count: 5, QuestionPrompt: subQuestionPrompt, Prompt: queriesPrompt},
		Questions: QuestionSettings{
			Rollouts: 8, AnchorShare: 0.5, MaxAnchors: 10000, MaxSimilarity: 0.7, MinOracleF1: 0.8, MinRetrievalF1: 0.7, Top: 40,
			Prompt: newQuestionPrompt, ReaderPrompt: readerPrompt,
		},
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch q := s.Questions; {
	case min(s.ReplyTokens, s.Queries.Count, q.MaxAnchors, q.Top) < 1:
		return errors.New("reply_tokens, queries.count, questions.max_anchors and questions.top must be at least 1")
	case s.Simulator.Rollouts < 1 || s.Simulator.Rollouts > 1<<16 || s.Simulator.SecondPage > 1:
		return errors.New("simulator.rollouts must be from 1 to 65536, and simulator.second_page at most 1")
	case q.AnchorShare <= 0 || max(q.AnchorShare, q.MinOracleF1, q.MinRetrievalF1) > 1:
		return errors.New("questions.anchor_share must be above 0, and it and the least F1s at most 1")
	}
	for _, t := range [][]string{
		{"queries.question_prompt", s.Queries.QuestionPrompt, "step", "question"},
		{"queries.prompt", s.Queries.Prompt, "question", "count"},
		{"questions.prompt", s.Questions.Prompt, "passages", "question"},
		{"questions.reader_prompt", s.Questions.ReaderPrompt, "passages", "question"},
		{"questions.reader_prompt", s.Questions.ReaderPrompt, "question", "passages"},
	} {
		if err := template.Check(t[1], t[2], t[3:]...); err != nil {
			return fmt.Errorf("%s %w", t[0], err)
		}
	}
	return nil
}
