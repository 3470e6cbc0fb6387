package local_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/train/run/local"
)

func TestProgressIsToldOfScoringButNotOfWhatWasScoredBefore(t *testing.T) {
	var told []string
	m, err := local.New(local.Options{Device: "cpu", Progress: func(title string, items int) (done, end func()) {
		var count atomic.Int64
		return func() { count.Add(1) }, func() { told = append(told, fmt.Sprint(title, " ", count.Load(), " of ", items)) }
	}})
	check(t, err)
	defer m.Close()
	settings := tinyRun(t, m, "steps=1")
	out := filepath.Join(t.TempDir(), "results.jsonl")
	for _, limit := range []int{1, 2, 2} {
		e := local.Evaluation{Settings: settings, Limit: limit, Out: out}
		check(t, m.Evaluate(t.Context(), e, func(local.Evaluated) error { return nil }))
	}
	settings.Eval.Data = settings.Data
	trainBy(t, m, settings)
	if want := []string{"Scoring 1 of 1", "Scoring 1 of 1", "Held-out scoring 2 of 2"}; !slices.Equal(told, want) {
		t.Errorf("got %q, want %q", told, want)
	}
}
