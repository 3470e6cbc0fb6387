package synth

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings holds the prompts and thresholds of the pipelines.
type Settings struct {
	Temperature float64          `yaml:"temperature"`  // of writing queries and questions; rewording and checking are greedy
	ReplyTokens int              `yaml:"reply_tokens"` // the writer's longest reply
	Queries     QuerySettings    `yaml:"queries"`
	Questions   QuestionSettings `yaml:"questions"`
	Simulator   SearchSettings   `yaml:"simulator"`
}

// SearchSettings are those of Searches.
type SearchSettings struct {
	Samples    int     `yaml:"samples"`     // episodes a question, whose searches are collected
	SecondPage float64 `yaml:"second_page"` // the share of queries that take the results after the first, as a source of noisy ones
}

// QuerySettings are those of SearchKeys.
type QuerySettings struct {
	Count          int    `yaml:"count"`           // queries asked for a sub-question
	QuestionPrompt string `yaml:"question_prompt"` // makes a whole sub-question; takes `{step}`, and may take the main `{question}`
	Prompt         string `yaml:"prompt"`          // asks for queries; takes `{question}` and `{count}`
}

// QuestionSettings are those of Anchors and NewQuestions.
type QuestionSettings struct {
	Samples     int     `yaml:"samples"`      // episodes a question, to find the hard ones; 0 takes anchors at random
	AnchorShare float64 `yaml:"anchor_share"` // of the questions, that become anchors
	MaxAnchors  int     `yaml:"max_anchors"`  // the most anchors

	MaxSimilarity  float64 `yaml:"max_similarity"`   // a new question is dropped if its F1 with its anchor is this or more
	MinOracleF1    float64 `yaml:"min_oracle_f1"`    // for the answer from the gold documents; 0 skips the check
	MinRetrievalF1 float64 `yaml:"min_retrieval_f1"` // for the answer from a search; 0 skips the check
	Top            int     `yaml:"top"`              // passages of that search

	Prompt       string `yaml:"prompt"`        // asks for a new question; takes `{passages}` and the anchor's `{question}`
	ReaderPrompt string `yaml:"reader_prompt"` // asks for an answer; takes `{passages}` and `{question}`
}

// Defaults has the papers' numbers where they give any. The prompts teach by example, which small models need.
func Defaults() Settings {
	return Settings{
		Temperature: 0.7, ReplyTokens: 256, Simulator: SearchSettings{Samples: 1},
		Queries: QuerySettings{Count: 5, QuestionPrompt: subQuestionPrompt, Prompt: queriesPrompt},
		Questions: QuestionSettings{
			Samples: 8, AnchorShare: 0.5, MaxAnchors: 10000, MaxSimilarity: 0.7, MinOracleF1: 0.8, MinRetrievalF1: 0.7, Top: 40,
			Prompt: newQuestionPrompt, ReaderPrompt: readerPrompt,
		},
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch q := s.Questions; {
	case min(s.ReplyTokens, s.Queries.Count, q.MaxAnchors, q.Top) < 1:
		return errors.New("reply_tokens, queries.count, questions.max_anchors and questions.top must be at least 1")
	case s.Simulator.Samples < 1 || s.Simulator.Samples > 1<<16 || s.Simulator.SecondPage > 1:
		return errors.New("simulator.samples must be from 1 to 65536, and simulator.second_page at most 1")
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
