package synth

import (
	"context"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
)

// The reasons for which NewQuestions drops what was written.
const (
	TooSimilar     Reason = "too_similar"
	FailsOracle    Reason = "fails_oracle_check"
	FailsRetrieval Reason = "fails_retrieval_check"
)

// A draft is a new question and what has been made of it so far.
type draft struct {
	Question  string `json:"question"`
	Answer    string `json:"answer"`
	Oracle    string `json:"oracle_answer,omitempty"`
	Retrieved string `json:"retrieved_answer,omitempty"`
}

// NewQuestions is S3-R1's pipeline, after Anchors. From each anchor's gold documents the writer makes
// another question, which it must then answer from those documents, and again from what the
// question itself finds. Either of those is skipped if its least F1 is 0.
func (p Pipeline) NewQuestions(ctx context.Context, anchors []*rollout.Task, searcher search.Searcher) (Yield[Labelled], error) {
	stages := []string{"written", "dissimilar", "answered_from_gold", "answered_from_search"}
	return follow(ctx, p, anchors, stages, func(ctx context.Context, t *trail[Labelled]) error { return p.newQuestion(ctx, t, searcher) })
}

func (p Pipeline) newQuestion(ctx context.Context, t *trail[Labelled], searcher search.Searcher) error {
	s := p.Questions
	gold := make([]search.Hit, len(t.Gold))
	for i, document := range t.Gold {
		gold[i].Document = document
	}
	request := p.request(p.Temperature, s.Prompt, "passages", p.Protocol.Passages(gold), "question", t.Text)
	written, err := chat.Ask(ctx, p.Writer, request, fields("Question", "Answer"))
	if err != nil {
		return t.dropIfFailed(err, nil)
	}
	t.pass("written")
	d := draft{Question: written[0], Answer: written[1]}
	if similarity := p.Match.F1(d.Question, []string{t.Text}); similarity >= s.MaxSimilarity {
		t.drop(TooSimilar, d, "F1 %.2f with the anchor", similarity)
		return nil
	}
	t.pass("dissimilar")

	trusted := d.Answer
	if s.MinOracleF1 > 0 {
		if d.Oracle, err = p.answer(ctx, d.Question, gold); err != nil {
			return t.dropIfFailed(err, d)
		}
		if f1 := p.Match.F1(d.Oracle, []string{d.Answer}); f1 < s.MinOracleF1 {
			t.drop(FailsOracle, d, "F1 %.2f with the writer's answer", f1)
			return nil
		}
		trusted = d.Oracle
	}
	t.pass("answered_from_gold")

	if s.MinRetrievalF1 > 0 {
		hits, err := searcher.Search(ctx, d.Question, s.Top)
		if err == nil {
			d.Retrieved, err = p.answer(ctx, d.Question, hits)
		}
		if err != nil {
			return t.dropIfFailed(err, d)
		}
		if f1 := p.Match.F1(d.Retrieved, []string{trusted}); f1 < s.MinRetrievalF1 {
			t.drop(FailsRetrieval, d, "F1 %.2f with the oracle's answer", f1)
			return nil
		}
	}
	t.pass("answered_from_search")

	q := dataset.Question{ID: t.ID + "-synthetic", Text: d.Question, Answers: []string{d.Answer}, Gold: t.Gold, Paragraphs: t.Paragraphs}
	if p.Match.ExactMatch(trusted, q.Answers) == 0 {
		q.Answers = append(q.Answers, trusted)
	}
	t.kept = []Labelled{p.label(q)}
	t.kept[0].Anchor = t.ID
	return nil
}

func (p Pipeline) answer(ctx context.Context, question string, hits []search.Hit) (string, error) {
	request := p.request(0, p.Questions.ReaderPrompt, "passages", p.Protocol.Passages(hits), "question", question)
	answer, err := chat.Ask(ctx, p.Writer, request, fields("Answer"))
	if err != nil {
		return "", err
	}
	return answer[0], nil
}
