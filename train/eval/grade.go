package eval

import (
	"context"
	"errors"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// Grades is a judge's view of a result. An answer with no verdict is counted apart, and not as wrong.
type Grades struct {
	N         int        `json:"n"` // questions with a verdict
	Accuracy  float64    `json:"accuracy"`
	Interval  [2]float64 `json:"interval"`
	NoVerdict int        `json:"no_verdict"` // answers
}

// Grade has a judge say which of a result's answers are right.
func (r *Result) Grade(ctx context.Context, j judge.Judge) error {
	right := make([]bool, len(r.Attempts))
	failures := make([]error, len(r.Attempts))
	grading := progress.Start("Grading", len(right), "answers")
	defer grading.End()
	err := rollout.Each(ctx, len(right), func(ctx context.Context, i int) error {
		defer grading.Done()
		right[i], _, failures[i] = judge.IsRight(ctx, j, r.Attempts[i])
		if errors.Is(failures[i], lm.ErrNoReply) {
			return nil
		}
		return failures[i]
	})
	if err != nil {
		return err
	}
	var grades Grades
	var accuracies []float64
	for first := 0; first < len(right); first += r.Samples {
		var correct, judged float64
		for i := first; i < first+r.Samples; i++ {
			if failures[i] != nil {
				grades.NoVerdict++
				continue
			}
			judged++
			if right[i] {
				correct++
			}
		}
		if judged > 0 {
			accuracies = append(accuracies, correct/judged)
		}
	}
	if accuracies == nil {
		err := errors.New("the judge gave no usable verdict on any answer: check chat.model and judge.answer_prompt")
		return errors.Join(err, failures[0])
	}
	grades.N = len(accuracies)
	grades.Accuracy = mean(accuracies)
	grades.Interval = interval(accuracies)
	r.Grades = &grades
	return nil
}
