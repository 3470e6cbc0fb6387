package synth

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/quiz"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// The reasons for which a question from documents is dropped, whoever made it.
const (
	answerInQuestion Reason = "answer_in_question"
	tooVague         Reason = "too_vague"
	repeatedQuestion Reason = "question_repeated"
)

// FromDocuments makes questions of one hop and of two from a library's passages: by the writer, or by rules if there is none.
// An error may come with what was dropped.
func (p Pipeline) FromDocuments(ctx context.Context, library search.Library) (y Yield[Labelled], err error) {
	s, err := p.study(ctx, library)
	if err != nil {
		return y, err
	}
	var oneHop, twoHops []*rollout.Task
	title, check := "Writing", Pipeline.write
	if p.Writer != nil {
		oneHop, twoHops = s.singles(), s.pairs()
	} else {
		title, check = "Checking", Pipeline.checkRuled
		oneHop, twoHops, err = s.quiz(ctx)
	}
	if err != nil {
		return y, err
	}
	tasks := p.mix(oneHop, twoHops)
	stage := progress.Start(title, len(tasks), "questions")
	defer stage.End()
	p.Progress = stage.Done
	y, err = check(p, ctx, tasks, library)
	for i, row := range y.Kept {
		y.Kept[i].DocumentGroup = s.groupOfTask[row.ID]
	}
	return withoutRepeats(y), err
}

// A studied library is a sample of its passages, in a random order.
type studied struct {
	passages    []studiedPassage
	rules       *quiz.Writer
	random      *rand.Rand
	groupOfTask map[string]int
}

type studiedPassage struct {
	search.Document
	names []string
	group int
}

// documentGroups is how many groups the documents are dealt into. No question spans two, so any of them can be held out.
const documentGroups = 20

func (p Pipeline) study(ctx context.Context, library search.Library) (*studied, error) {
	rules, err := quiz.New()
	if err != nil {
		return nil, err
	}
	s := &studied{rules: rules, random: rand.New(rand.NewPCG(uint64(p.Seed.Derive("documents")), 0)), groupOfTask: map[string]int{}}
	const enough = 20_000 // passages, for many of them to share names
	positions := distinct(s.random, min(library.Len(), max(enough, p.Documents.Count)), library.Len())
	reading := progress.Start("Reading", len(positions), "passages")
	defer reading.End()
	groups, seen := map[string]int{}, map[string]bool{}
	for _, position := range positions {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		passage, err := library.Document(position)
		if err != nil {
			return nil, err
		}
		reading.Done()
		// A copy in another document could give both a training question and a held-out one.
		text := reward.Normalize(passage.Text)
		if seen[text] {
			continue
		}
		seen[text] = true
		document := cmp.Or(passage.Source, passage.Title, passage.ID)
		if groups[document] == 0 {
			groups[document] = len(groups)%documentGroups + 1
		}
		s.passages = append(s.passages, studiedPassage{passage, rules.Study(passage.Text), groups[document]})
	}
	return s, nil
}

// distinct draws count of the numbers below limit, by a shuffle that keeps only what it has moved.
func distinct(random *rand.Rand, count, limit int) (drawn []int) {
	moved := map[int]int{}
	at := func(i int) int {
		if number, was := moved[i]; was {
			return number
		}
		return i
	}
	for i := range count {
		j := i + random.IntN(limit-i)
		drawn = append(drawn, at(j))
		moved[j] = at(i)
	}
	return drawn
}

// task is named after the passage that has its answer, which is the last.
func (s *studied) task(q dataset.Question, passages ...*studiedPassage) *rollout.Task {
	last := passages[len(passages)-1]
	q.ID = fmt.Sprintf("%s-q%d", last.ID, len(s.groupOfTask)+1)
	for i, passage := range passages {
		q.Gold = append(q.Gold, passage.Document)
		q.Hops[i].Gold = &passage.Document
	}
	s.groupOfTask[q.ID] = last.group
	return &rollout.Task{Question: q}
}

// mix takes as many tasks as the settings ask for, with those of two hops spread among the others.
func (p Pipeline) mix(oneHop, twoHops []*rollout.Task) (tasks []*rollout.Task) {
	share, taken := p.Documents.TwoHopShare, 0
	for len(tasks) < p.Documents.Count {
		switch isDue := float64(taken+1) <= share*float64(len(tasks)+1); {
		case isDue && taken < len(twoHops):
			tasks = append(tasks, twoHops[taken])
			taken++
		case share < 1 && len(tasks)-taken < len(oneHop):
			tasks = append(tasks, oneHop[len(tasks)-taken])
		default:
			return tasks
		}
	}
	return tasks
}

// isSearchable drops a question that gives its answer away, or of which a hop does not lead to its own passage.
func (p Pipeline) isSearchable(ctx context.Context, t *trail[Labelled], searcher search.Searcher) (bool, error) {
	for i, hop := range t.FilledHops() {
		if reward.Mentions(asHits(t.Text), hop.Answer) {
			t.drop(answerInQuestion, hop.Answer, "")
			return false, nil
		}
		top := max(p.Protocol.Top, 10)
		hits, err := searcher.Search(ctx, hop.Question, top)
		if err != nil {
			return false, err
		}
		if !reward.Holds(hits, *hop.Gold) {
			t.drop(tooVague, hop.Question, "hop %d does not find its passage in the top %d", i+1, top)
			return false, nil
		}
	}
	t.pass("searchable")
	return true, nil
}

// withoutRepeats keeps the first of those that ask the same, which may come from documents of different groups.
func withoutRepeats(y Yield[Labelled]) Yield[Labelled] {
	seen := map[string]bool{}
	y.Kept = slices.DeleteFunc(y.Kept, func(row Labelled) bool {
		text := reward.Normalize(row.Question)
		wasSeen := seen[text]
		seen[text] = true
		if wasSeen {
			y.Dropped = append(y.Dropped, Drop{ID: row.ID, Question: row.Question, Reason: repeatedQuestion})
		}
		return wasSeen
	})
	return y
}
