package rollout

import (
	"fmt"
	"slices"

	"github.com/forage/forage/train/dataset"
)

// A Task is what an episode is about.
type Task struct {
	dataset.Question
	File string // where the question is written
}

func (t *Task) errorf(format string, args ...any) error {
	if t.File != "" {
		format, args = "%s:%d: "+format, append([]any{t.File, t.Line}, args...)
	}
	return fmt.Errorf(format, args...)
}

// Tasks returns a task for each question of the files.
func Tasks(files ...*dataset.File) []*Task {
	var tasks []*Task
	for _, file := range files {
		for _, question := range file.Questions {
			tasks = append(tasks, &Task{question, file.Path})
		}
	}
	return tasks
}

// An Attempt is the stretch of a tree that is scored and trained as a unit.
// Everything above First is context.
type Attempt struct {
	Task        *Task
	First, Last *Turn
	Reward      []Part // logged apart, and summed
	Excluded    bool   // counted in the metrics, but neither trained nor part of a baseline
}

// A Part is one named term of a reward.
type Part struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

// A Group holds attempts that share a baseline.
type Group []Attempt

// Turns returns the turns from First to Last.
func (a Attempt) Turns() []*Turn {
	path := a.Last.Path()
	return path[slices.Index(path, a.First):]
}

// Answer returns the policy's answer, which only its last action can give.
func (a Attempt) Answer() (answer string, given bool) {
	if a.Last.Call.Tool != Answer {
		return "", false
	}
	return a.Last.Call.Argument, true
}

// Outcome returns the sum of the reward's parts.
func (a Attempt) Outcome() (sum float64) {
	for _, part := range a.Reward {
		sum += part.Value
	}
	return sum
}

// Searches counts the searches that were run and shown.
func (a Attempt) Searches() (n int) {
	for _, turn := range a.Turns() {
		if turn.Call.Tool == Search && turn.End == "" && !turn.forcesAnswer {
			n++
		}
	}
	return n
}
