package main

import (
	"errors"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/recipe"
)

// errSpent ends a loop that has sampled its budget.
var errSpent = errors.New("the budget is spent")

func sampledIn[M ~map[string]float64](log ...M) (tokens float64) {
	for _, m := range log {
		tokens += m["sampled_tokens"] + m["sampler/sampled_tokens"]
	}
	return tokens
}

func isSpent(s recipe.Settings, sampled float64) bool {
	return s.TokenBudget > 0 && sampled >= float64(s.TokenBudget)
}

func (t *training) hasSpent(run *rundir.Run, by rundir.Checkpoint) bool {
	log, _ := run.Metrics() // training reads them again, and reports what is wrong
	return isSpent(t.settings, sampledIn(log[:min(len(log), by.Step)]...))
}
