package progress

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a screen under a fake clock.
type rig struct {
	*Screen
	t    *testing.T
	sent *strings.Builder
}

func withScreen(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		sent := &strings.Builder{}
		test(rig{On(sent), t, sent})
	})
}

// pass lets the screen act on the last moment too.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// take returns what has been sent since the last call.
func (r rig) take() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.sent.Reset()
	return r.sent.String()
}

func (r rig) wantLogged(lines ...string) {
	r.t.Helper()
	if got := strings.FieldsFunc(r.take(), func(r rune) bool { return r == '\n' }); !slices.Equal(got, lines) {
		r.t.Errorf("got %q, want %q", got, lines)
	}
}

func TestALineComesThoughNoItemEnds(t *testing.T) {
	withScreen(t, func(r rig) {
		s := r.Start("Sampling", 2048, "questions")
		pass(25 * time.Second)
		s.End()
		pass(time.Hour)
		r.wantLogged("Sampling: 0 of 2,048 questions, 10 s so far", "Sampling: 0 of 2,048 questions, 20 s so far")
	})
}

func TestQuickWorkLeavesNoLine(t *testing.T) {
	withScreen(t, func(r rig) {
		pass(time.Hour)
		for range 100 {
			s := r.Start("Quick", 1, "")
			pass(time.Second)
			s.End()
		}
		r.wantLogged()
	})
}

func TestShortStagesDoNotAddUpToALongSilence(t *testing.T) {
	withScreen(t, func(r rig) {
		for _, title := range []string{"Hashing", "Loading", "Compiling"} {
			s := r.Start(title, 0, "")
			pass(7 * time.Second)
			s.End()
		}
		r.wantLogged("Loading: 3 s so far", "Compiling: 6 s so far")
	})
}

func TestHoursBringNoFloodAndNoLongSilence(t *testing.T) {
	withScreen(t, func(r rig) {
		defer r.Start("Encoding", 0, "").End()
		lines := 0
		for i := range 120 {
			pass(5 * time.Minute)
			more := strings.Count(r.take(), "\n")
			if more == 0 {
				t.Fatalf("no line came in the five minutes after minute %d", 5*i)
			}
			lines += more
		}
		if lines > 160 {
			t.Errorf("ten hours brought %d lines", lines)
		}
	})
}

func TestOtherLinesPutALineOffButNotForGood(t *testing.T) {
	withScreen(t, func(r rig) {
		defer r.Start("Training", 0, "").End()
		for range 70 {
			fmt.Fprintln(r, "step")
			pass(5 * time.Second)
		}
		if got := strings.ReplaceAll(r.take(), "step\n", ""); got != "Training: 300 s so far\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestOneLineHasAllTheStages(t *testing.T) {
	withScreen(t, func(r rig) {
		run := r.Start("Training", 500, "steps")
		defer run.End()
		run.Resume(3)
		run.Expect(54 * time.Hour)
		pass(4 * time.Second)
		reading := r.Start("Reading a\x1b\npipe", 0, Bytes)
		defer reading.End()
		reading.Add(5_000_000)
		pass(6 * time.Second)
		r.wantLogged("Training: 3 of 500 steps, 54 h left; Reading a\uFFFD pipe: 5.0 MB, 6 s so far")
	})
}

func TestTheTimeLeft(t *testing.T) {
	// After each step's wait, its items end.
	type step struct{ times, seconds, items int }
	for name, c := range map[string]struct {
		before int
		steps  []step
		want   string
	}{
		"at a steady pace":               {0, []step{{100, 1, 1}}, "100 of 1,000, 900 s left"},
		"counts down between items":      {0, []step{{2, 60, 100}, {1, 30, 0}}, "200 of 1,000, 450 s left"},
		"after a slow start":             {0, []step{{1, 50, 0}, {50, 1, 2}}, "100 of 1,000, 450 s left"},
		"after cached items":             {0, []step{{10, 1, 50}, {2, 60, 100}}, "700 of 1,000, 180 s left"},
		"after resuming":                 {600, []step{{1, 60, 100}}, "700 of 1,000, 180 s left"},
		"after one large batch":          {0, []step{{1, 59, 0}, {1, 1, 250}}, "250 of 1,000, 180 s left"},
		"is unknown amid a first batch":  {0, []step{{1, 60, 0}, {3, 1, 1}}, "3 of 1,000, 63 s so far"},
		"is unknown just after resuming": {600, []step{{1, 60, 0}, {3, 1, 1}}, "603 of 1,000, 63 s so far"},
		"is unknown after only a cache":  {0, []step{{1, 1, 500}, {1, 30, 0}}, "500 of 1,000, 31 s so far"},
		"is unknown once it has run out": {0, []step{{9, 1, 100}, {1, 5, 0}}, "900 of 1,000, 14 s so far"},
		"is unknown beyond the total":    {0, []step{{11, 1, 100}}, "1,000 of 1,000, 11 s so far"},
	} {
		t.Run(name, func(t *testing.T) {
			withScreen(t, func(r rig) {
				s := r.Start("Work", 1000, "")
				defer s.End()
				s.Resume(c.before)
				for _, step := range c.steps {
					for range step.times {
						pass(time.Duration(step.seconds)*time.Second - tick/2)
						s.Add(step.items)
						pass(tick / 2)
					}
				}
				r.mutex.Lock()
				defer r.mutex.Unlock()
				if got := s.figures(time.Now())[0]; got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

// A slowWriter takes six seconds over each write.
type slowWriter struct{ io.Writer }

func (w slowWriter) Write(p []byte) (int, error) {
	time.Sleep(6 * time.Second)
	return w.Writer.Write(p)
}

func TestCopyCountsOnlyOnceAScreenIsShown(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "file"), strings.Repeat("x", 3*32<<10)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	withScreen(t, func(r rig) {
		copyIt := func() {
			var copied strings.Builder
			file, _ := os.Open(path) // without which Copy fails
			defer file.Close()
			n, err := Copy("Hashing", slowWriter{&copied}, file)
			if err != nil || int(n) != len(content) || copied.String() != content {
				t.Errorf("copied %d bytes: %v", n, err)
			}
		}
		Show(r.Screen)
		copyIt()
		Show(nil)
		copyIt()
		if got := r.take(); !strings.HasPrefix(got, "Hashing: 33 kB of 98 kB, ") || strings.Count(got, "\n") != 1 {
			t.Errorf("got %q", got)
		}
	})
}

func TestAFileHasOnlyTheScreenThatIsShownOnIt(t *testing.T) {
	s := On(os.Stderr)
	Show(s)
	defer Show(nil)
	if On(s) != s || On(os.Stderr) != s || LinesOn(os.Stderr) != s || On(os.Stdout) == s {
		t.Error("two screens would draw over each other, or one would show another's stages")
	}
}
