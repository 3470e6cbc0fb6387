package synth

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings holds the prompts and thresholds of the pipelines.
type Settings struct {
	// The temperature at which the second model writes queries and new questions for `synth`. Rewording a hop and checking an answer
	// are always greedy.
	Temperature float64 `yaml:"temperature"`
	// The most tokens in one reply of the second model in `forage synth queries` and `forage synth questions`.
	ReplyTokens int `yaml:"reply_tokens"`
	// If true, the last thought of each episode of `forage synth demos` is the question again. A small model then answers better,
	// since the question no longer lies far behind the passages.
	RestateQuestion bool `yaml:"restate_question"`
	// If true, each episode of `forage synth demos` searches first for the question, and then only for gold titles that the question or
	// a result has named. A policy can then write every query from what it has seen. A row's decomposition is not used.
	QuestionFirst bool `yaml:"question_first"`
	// The settings of `forage synth queries`.
	Queries QuerySettings `yaml:"queries"`
	// The settings of `forage synth questions`.
	Questions QuestionSettings `yaml:"questions"`
	// The settings of `forage synth simulator`.
	Simulator SearchSettings `yaml:"simulator"`
	// The settings of `forage synth questions` when it is given an index and no data.
	Documents DocumentSettings `yaml:"documents"`
}

// DocumentSettings are those of FromDocuments.
type DocumentSettings struct {
	// The most [questions that are made from an index](synth.md#questions-from-documents), before the checks drop some.
	// `--limit` lowers it.
	Count int `yaml:"count"`
	// The share of those questions, from 0 to 1, that have two hops, if enough passages share names.
	TwoHopShare float64 `yaml:"two_hop_share"`
	// If true, rules make the questions from an index even though a model is named.
	ByRules bool `yaml:"by_rules"`
	// The F1, from 0 to 1, at which the second model counts as having answered a question that it wrote from an index. It must reach
	// that with the question's passages, and must not with none, or with one of two.
	MinF1 float64 `yaml:"min_f1"`
	// The prompt that asks for a question and its answer from one passage of an index. It must hold `{passages}`.
	Prompt string `yaml:"prompt"`
	// The prompt that asks for a question of two hops, as lines that start with `First:`, `Second:`, `Question:` and `Answer:`.
	// It must hold `{passages}`, and the `{name}` that the two share.
	TwoHopPrompt string `yaml:"two_hop_prompt"`
	// The prompt that asks the second model to answer a question from memory, in order to check it. It must hold `{question}`.
	ClosedPrompt string `yaml:"closed_prompt"`
}

// SearchSettings are those of Searches.
type SearchSettings struct {
	// Episodes that `forage synth simulator` samples for each question, to collect their queries.
	Samples int `yaml:"samples"`
	// The share of queries, from 0 to 1, for which `forage synth simulator` skips the first `episode.top` results and takes the next. Raise
	// it to get more noisy examples.
	SecondPage float64 `yaml:"second_page"`
}

// QuerySettings are those of SearchKeys.
type QuerySettings struct {
	// Search queries that `forage synth queries` asks for, for each sub-question.
	Count int `yaml:"count"`
	// The prompt that rewords one hop of a question's decomposition as a whole sub-question. It must hold `{step}`, the hop, and may hold
	// the main `{question}`.
	QuestionPrompt string `yaml:"question_prompt"`
	// The prompt that asks for search queries for a sub-question. It must hold `{question}`, the sub-question, and may hold `{count}`.
	Prompt string `yaml:"prompt"`
}

// QuestionSettings are those of Anchors and NewQuestions.
type QuestionSettings struct {
	// Episodes that `forage synth questions` samples for each question, to find the hardest. Those are the anchors, from which new
	// questions are written. 0 picks anchors at random.
	Samples int `yaml:"samples"`
	// The share of the questions with gold documents, hardest first, from which new questions are written. Hardness is the policy's mean F1
	// less its variance, or chance if `synth.questions.samples` is 0. `synth.questions.max_anchors` caps the count.
	AnchorShare float64 `yaml:"anchor_share"`
	// The most questions from which new ones are written, whatever `synth.questions.anchor_share` gives.
	MaxAnchors int `yaml:"max_anchors"`

	// The word-level F1 between a new question and the one that it was written from, at or above which the new one is dropped. Above 1,
	// none is dropped as too similar.
	MaxSimilarity float64 `yaml:"max_similarity"`
	// The lowest F1, from 0 to 1, between a new question's answer and the answer that the second model gives from the gold documents. A
	// question below it is dropped. 0 skips this check.
	MinOracleF1 float64 `yaml:"min_oracle_f1"`
	// The lowest F1, from 0 to 1, between the second model's answer from a search for a new question and its answer from the gold
	// documents. A question below it is dropped. 0 skips this check.
	MinRetrievalF1 float64 `yaml:"min_retrieval_f1"`
	// Passages retrieved for a new question in the check of `synth.questions.min_retrieval_f1`.
	Top int `yaml:"top"`

	// The prompt that asks for a new question and its answer. It must hold `{passages}`, the gold documents of an existing question, and
	// may hold that `{question}`.
	Prompt string `yaml:"prompt"`
	// The prompt that asks the second model to answer a new question from passages, in order to check it. It must hold `{passages}` and
	// `{question}`.
	ReaderPrompt string `yaml:"reader_prompt"`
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
		Documents: DocumentSettings{
			Count: 4000, TwoHopShare: 0.2, MinF1: 0.6, Prompt: oneHopPrompt, TwoHopPrompt: twoHopPrompt, ClosedPrompt: closedPrompt,
		},
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch q := s.Questions; {
	case s.ReplyTokens < 1:
		return errors.New("reply_tokens must be at least 1")
	case s.Queries.Count < 1:
		return errors.New("queries.count must be at least 1")
	case q.MaxAnchors < 1:
		return errors.New("questions.max_anchors must be at least 1")
	case q.Top < 1:
		return errors.New("questions.top must be at least 1")
	case s.Simulator.Samples < 1 || s.Simulator.Samples > 1<<16:
		return errors.New("simulator.samples must be from 1 to 65536")
	case s.Simulator.SecondPage > 1:
		return errors.New("simulator.second_page is a share of the queries, and must be at most 1")
	case q.AnchorShare <= 0 || q.AnchorShare > 1:
		return errors.New("questions.anchor_share must be above 0, and at most 1")
	case q.MinOracleF1 > 1:
		return errors.New("questions.min_oracle_f1 must be at most 1")
	case q.MinRetrievalF1 > 1:
		return errors.New("questions.min_retrieval_f1 must be at most 1")
	}
	if err := s.Documents.validate(); err != nil {
		return fmt.Errorf("documents.%w", err)
	}
	return checkPrompts([][]string{
		{"queries.question_prompt", s.Queries.QuestionPrompt, "step", "question"},
		{"queries.prompt", s.Queries.Prompt, "question", "count"},
		{"questions.prompt", s.Questions.Prompt, "passages", "question"},
		{"questions.reader_prompt", s.Questions.ReaderPrompt, "passages", "question"},
		{"questions.reader_prompt", s.Questions.ReaderPrompt, "question", "passages"},
	})
}

// validate accepts the zero value, which is that of a program that fills in only the settings that it uses.
func (s DocumentSettings) validate() error {
	switch {
	case s == DocumentSettings{}:
		return nil
	case s.Count < 1:
		return errors.New("count must be at least 1")
	case s.TwoHopShare > 1:
		return errors.New("two_hop_share must be at most 1")
	case s.MinF1 <= 0 || s.MinF1 > 1:
		return errors.New("min_f1 must be above 0, and at most 1")
	}
	return checkPrompts([][]string{
		{"prompt", s.Prompt, "passages"},
		{"two_hop_prompt", s.TwoHopPrompt, "passages", "name"},
		{"two_hop_prompt", s.TwoHopPrompt, "name", "passages"},
		{"closed_prompt", s.ClosedPrompt, "question"},
	})
}

// checkPrompts takes for each its key, its text, a placeholder that it must hold, and those that it may.
func checkPrompts(prompts [][]string) error {
	for _, t := range prompts {
		if err := template.Check(t[1], t[2], t[3:]...); err != nil {
			return fmt.Errorf("%s %w", t[0], err)
		}
	}
	return nil
}
