package synth

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// The reasons for which a question that a model wrote from documents is dropped.
const (
	answerNotInPassage Reason = "answer_not_in_passage"
	pointsAtPassage    Reason = "refers_to_the_passage"
	readerMisses       Reason = "reader_misses_answer"
	knownByHeart       Reason = "answered_from_memory"
	oneHopSuffices     Reason = "answered_from_one_passage"
)

// singles returns a task, which has no question yet, for each passage that is long enough to hold a fact.
func (s *studied) singles() (tasks []*rollout.Task) {
	const leastBytes = 40
	for i := range s.passages {
		if passage := &s.passages[i]; len(passage.Text) >= leastBytes {
			tasks = append(tasks, s.task(dataset.Question{Hops: make([]dataset.Hop, 1)}, passage))
		}
	}
	return tasks
}

// pairs returns a task for each two passages that share a name, which is its first hop's answer. No passage is first in two.
func (s *studied) pairs() (tasks []*rollout.Task) {
	holders := map[sharedName][]*studiedPassage{}
	for i, passage := range s.passages {
		for _, name := range passage.names {
			key := sharedName{name, passage.group}
			holders[key] = append(holders[key], &s.passages[i])
		}
	}
	for i := range s.passages {
		first := &s.passages[i]
		holding := func(name string) []*studiedPassage { return holders[sharedName{name, first.group}] }
		shared := slices.DeleteFunc(slices.Clone(first.names), func(name string) bool { return len(holding(name)) < 2 })
		if len(shared) == 0 {
			continue
		}
		// The rarest name says the most of both.
		name := slices.MinFunc(shared, func(a, b string) int { return len(holding(a)) - len(holding(b)) })
		second := holding(name)[(slices.Index(holding(name), first)+1)%len(holding(name))]
		tasks = append(tasks, s.task(dataset.Question{Hops: []dataset.Hop{{Answer: name}, {}}}, first, second))
	}
	return tasks
}

// The writer goes on beyond its first few questions only if this share of them pass.
const trialQuestions, leastPassing = 64, 0.05

func (p Pipeline) write(ctx context.Context, tasks []*rollout.Task, searcher search.Searcher) (Yield[Labelled], error) {
	stages := []string{"written", "answer_in_passage", "searchable", "answered_by_reader", "needing_the_passages"}
	work := func(ctx context.Context, t *trail[Labelled]) error {
		return t.dropIfFailed(p.writeAndCheck(ctx, t, searcher), nil)
	}
	trial := tasks[:min(len(tasks), trialQuestions)]
	y, err := follow(ctx, p, trial, stages, work)
	if err != nil || len(trial) == len(tasks) {
		return y, err
	}
	if float64(len(y.Kept)) < leastPassing*float64(len(trial)) {
		return y, fmt.Errorf("only %d of the first %d questions that %s wrote passed the checks (%s): "+
			"name a stronger model as chat.model, or set synth.documents.by_rules=true",
			len(y.Kept), len(trial), p.Label, countReasons(y.Dropped))
	}
	rest, err := follow(ctx, p, tasks[len(trial):], stages, work)
	y.Kept = append(y.Kept, rest.Kept...)
	y.Dropped = append(y.Dropped, rest.Dropped...)
	for i, stage := range rest.Stages {
		y.Stages[i].Count += stage.Count
	}
	return y, err
}

func countReasons(dropped []Drop) string {
	counts := map[Reason]int{}
	for _, drop := range dropped {
		counts[drop.Reason]++
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[reason], " ", reason))
	}
	return strings.Join(parts, ", ")
}

var passageItself = regexp.MustCompile(`(?i)\b(the|this|these|both) (first |second |given )?(passage|text|document|excerpt)s?\b|\bDoc \d`)

func (p Pipeline) writeAndCheck(ctx context.Context, t *trail[Labelled], searcher search.Searcher) error {
	gold := make([]search.Hit, len(t.Gold))
	for i, document := range t.Gold {
		gold[i].Document = document
	}
	if err := p.writeQuestion(ctx, &t.Question, gold); err != nil {
		return err
	}
	t.pass("written")
	switch answer := t.Answers[0]; {
	case !reward.Mentions(gold[len(gold)-1:], answer):
		t.drop(answerNotInPassage, answer, "")
		return nil
	case passageItself.MatchString(t.Text):
		t.drop(pointsAtPassage, answer, "")
		return nil
	}
	t.pass("answer_in_passage")
	isSearchable, err := p.isSearchable(ctx, t, searcher)
	if err != nil || !isSearchable {
		return err
	}
	return p.checkByReading(ctx, t, gold)
}

func (p Pipeline) writeQuestion(ctx context.Context, q *dataset.Question, gold []search.Hit) error {
	prompt, labels := p.Documents.Prompt, []string{"Question", "Answer"}
	if len(q.Hops) == 2 {
		prompt, labels = p.Documents.TwoHopPrompt, append(labels, "First", "Second")
	}
	name := q.Hops[0].Answer
	request := p.request(p.Temperature, prompt, "passages", p.Protocol.Passages(gold), "name", name)
	written, err := chat.Ask(ctx, p.Writer, request, fields(labels...))
	if err != nil {
		return err
	}
	q.Text, q.Answers = written[0], []string{strings.TrimSuffix(written[1], ".")}
	last := &q.Hops[len(q.Hops)-1]
	last.Question, last.Answer = q.Text, q.Answers[0]
	if len(q.Hops) == 2 {
		q.Hops[0].Question = written[2]
		last.Question = strings.Replace(written[3], name, "#1", 1)
	}
	return nil
}

// checkByReading keeps a question that a reader answers from its passages, and from nothing less.
func (p Pipeline) checkByReading(ctx context.Context, t *trail[Labelled], gold []search.Hit) error {
	d := draft{Question: t.Text, Answer: t.Answers[0]}
	var err error
	if d.Oracle, err = p.read(ctx, t.Text, gold); err != nil {
		return err
	}
	if f1 := p.Match.F1(d.Oracle, t.Answers); f1 < p.Documents.MinF1 {
		t.drop(readerMisses, d, "F1 %.2f with the writer's answer", f1)
		return nil
	}
	t.pass("answered_by_reader")

	lesser := [][]search.Hit{nil}
	if len(gold) == 2 {
		lesser = append(lesser, gold[:1], gold[1:])
	}
	for _, shown := range lesser {
		reply, err := p.read(ctx, t.Text, shown)
		if err != nil {
			return err
		}
		holdsIt := reward.Mentions(asHits(reply), d.Answer)
		switch {
		case !holdsIt && p.Match.F1(reply, t.Answers) < p.Documents.MinF1:
			continue
		case shown == nil:
			t.drop(knownByHeart, d, "the reader said %q", reply)
		default:
			t.drop(oneHopSuffices, d, "the reader said %q from %q alone", reply, shown[0].Title)
		}
		return nil
	}
	t.pass("needing_the_passages")
	t.kept = []Labelled{p.label(t.Question)}
	return nil
}

// read has the writer answer from passages, or from memory if there are none.
func (p Pipeline) read(ctx context.Context, question string, hits []search.Hit) (string, error) {
	prompt := p.Questions.ReaderPrompt
	if hits == nil {
		prompt = p.Documents.ClosedPrompt
	}
	return chat.Ask(ctx, p.Writer, p.request(0, prompt, "passages", p.Protocol.Passages(hits), "question", question), anyAnswer)
}

// anyAnswer takes a reply in any form, since a reader that does not know will often just say so.
func anyAnswer(r lm.Reply) (string, error) {
	if answer, err := fields("Answer")(r); err == nil {
		return answer[0], nil
	}
	return strings.TrimSpace(r.Text), nil
}
