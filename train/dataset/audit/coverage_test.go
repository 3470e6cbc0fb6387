package audit_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/dataset/audit"
)

type emptySearcher struct{}

func (emptySearcher) Search(ctx context.Context, _ string, _ int) ([]search.Hit, error) {
	return nil, ctx.Err()
}

func TestAnInterruptedCoverageStartsNoMoreQuestions(t *testing.T) {
	questions := slices.Repeat([]dataset.Question{{Text: "Where is Bath?", Answers: []string{"Somerset"}}}, 5000)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var counted atomic.Int64
	err := audit.Check(questions, "questions").Cover(ctx, emptySearcher{}, 3, func() {
		counted.Add(1)
		interrupt()
	})
	if !errors.Is(err, context.Canceled) || counted.Load() > 1000 {
		t.Errorf("got %v after %d questions", err, counted.Load())
	}
}
