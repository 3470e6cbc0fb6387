package local_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/forage/forage/train/run/local"
)

func TestManyQuestionsShowProgressAndCanBeInterrupted(t *testing.T) {
	row := `{"question": "Where is Bath?", "answer": "Somerset", "context": "Bath is in Somerset."}` + strings.Repeat(" ", 7000) + "\n"
	path := filepath.Join(t.TempDir(), "many.jsonl")
	check(t, os.WriteFile(path, []byte(strings.Repeat(row, 5000)), 0o644))
	for _, stage := range []string{"Reading MiB", "Checking prompts"} {
		ctx, interrupt := context.WithCancel(t.Context())
		items := 0
		m, err := local.New(local.Options{Device: "cpu", Progress: func(title string, _ int) (done, end func()) {
			return func() {
				if title == stage {
					items++
					interrupt()
				}
			}, func() {}
		}})
		check(t, err)
		settings := tinyRun(t, m)
		settings.Data = []string{path}
		_, err = m.DryRun(ctx, filepath.Join(t.TempDir(), "run"), settings)
		interrupt()
		m.Close()
		if !errors.Is(err, context.Canceled) || items != 1 {
			t.Errorf("%s: got %v after %d items", stage, err, items)
		}
	}
}

func TestGarbageIsLimitedWhileManyQuestionsAreHeld(t *testing.T) {
	t.Setenv("GOGC", "")
	headroom := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	usual := headroom()
	for rows, want := range map[int]uint64{100: usual, 50_000: 20} {
		path := filepath.Join(t.TempDir(), "questions.csv")
		check(t, os.WriteFile(path, []byte("question,answer\n"+strings.Repeat("Where is Bath?,Somerset\n", rows)), 0o644))
		m, err := local.New(local.Options{Device: "cpu"})
		check(t, err)
		_, err = m.Questions(t.Context(), path)
		check(t, err)
		held := headroom()
		m.Close()
		if held != want || headroom() != usual {
			t.Errorf("%d questions: GOGC is %d and then %d, want %d and %d", rows, held, headroom(), want, usual)
		}
	}
}
