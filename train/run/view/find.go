package view

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/rollout"
)

// A reading goes through some of a run's steps. What it cannot read it passes over, with a note.
type reading struct {
	*rundir.Run
	describer
	notes []string
}

func (r *run) read() *reading {
	spellings, err := r.speller()
	g := &reading{Run: r.Run, describer: describer{spellings, r.match}, notes: []string{}}
	if err != nil {
		g.notes = append(g.notes, fmt.Sprintf("Tokens are not shown apart, since the vocabulary cannot be read: %v", err))
	}
	return g
}

// questions reads a step's first few whole, and the start of one more. It has none for a step that the run has removed meanwhile.
func (g *reading) questions(step, wanted int) []played {
	episodes, err := rundir.ReadRolloutsUntil(g.Run, step, func(read []rollout.Episode) bool {
		if startsQuestion(read, len(read)-1) {
			wanted--
		}
		return wanted < 0
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		g.notes = append(g.notes, fmt.Sprintf("Step %d is left out, since its episodes cannot be read: %v", step, err))
		return nil
	}
	return questionsOf(episodes)
}

type filter struct {
	step          int // 0 for any
	outcome, text string
}

func (g *reading) admits(f filter, q played) bool {
	return (f.outcome == "" || slices.Contains(g.outcomes(q), f.outcome)) && q.holds(f.text)
}

// A place is where a search goes on from. Step 0 is the latest.
type place struct {
	Step   int `json:"fromStep"`
	Number int `json:"fromNumber"`
}

// find reads from the latest step back, and returns early, with its place, so that a long run is never waited for.
func (r *run) find(f filter, from place) (object, error) {
	const pageSize, patience = 30, 300 * time.Millisecond
	steps, err := r.RolloutSteps()
	g, found, start := r.read(), []object{}, time.Now()
	stopAt := func(next place) object { return object{"questions": found, "notes": g.notes, "next": next} }
	for _, step := range slices.Backward(steps) {
		if f.step != 0 && step != f.step || from.Step != 0 && step > from.Step {
			continue
		}
		if time.Since(start) > patience {
			return stopAt(place{step, 0}), nil
		}
		wanted := math.MaxInt
		if f.outcome == "" && f.text == "" {
			wanted = min(from.Number, math.MaxInt32) + pageSize
		}
		for number, q := range g.questions(step, wanted) {
			if step == from.Step && number < from.Number || !g.admits(f, q) {
				continue
			}
			if len(found) == pageSize {
				return stopAt(place{step, number}), nil
			}
			found = append(found, g.describe(q, step, number))
		}
	}
	return object{"questions": found, "notes": g.notes}, err
}

// addQuestions puts up to this many questions into the run's overview, and narrows its steps to those that they are from.
func (r *run) addQuestions(overview object, most int) {
	steps := overview["steps"].([]int)
	count := min(len(steps), max(most/4, 2), most)
	g, found, chosen := r.read(), []object{}, []int{}
	asked := map[int]int{} // the questions of each chosen step, kept or not
	reading := progress.Start("Reading episodes", count, "steps")
	defer reading.End()
	for j := range count {
		step := steps[len(steps)-1-j*(len(steps)-1)/max(count-1, 1)]
		questions := g.questions(step, math.MaxInt)
		for number, q := range questions[:min(len(questions), (most-len(found))/(count-j))] {
			found = append(found, g.describe(q, step, number))
		}
		if len(questions) > 0 {
			chosen = append(chosen, step)
			asked[step] = len(questions)
		}
		reading.Done()
	}
	slices.Reverse(chosen)
	delete(overview, "written")
	overview["questions"] = found
	overview["steps"] = chosen
	overview["asked"] = asked
	overview["savedSteps"] = len(steps)
	overview["notes"] = g.notes
}
