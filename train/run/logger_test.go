package run_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
)

// startLogged trains the run "a" with a logger that works in the bench's folder.
func (b bench) startLogged(ctx context.Context, command, sets string) error {
	overrides := b.sets("model=m data=d questions=2 samples=4 optimizer.warm_up=0 hooks.folder=" + b.dir + " " + sets)
	_, err := b.StartOrResume(ctx, b.path("a"), append(overrides, recipe.Set("log.command", command))...)
	return err
}

// text is empty for a file that is not there.
func (b bench) text(name string) string {
	text, _ := os.ReadFile(b.path(name))
	return string(text)
}

func (b bench) wantLoggedInFull(steps int) {
	b.t.Helper()
	if got, want := b.text("got"), b.text("a/metrics.jsonl"); got != want || strings.Count(got, "\n") != steps {
		b.t.Errorf("the logger got\n%swant the %d lines\n%s", got, steps, want)
	}
}

func (b bench) wantSaidOnce(part string) {
	b.t.Helper()
	if count := strings.Count(b.said.String(), part); count != 1 {
		b.t.Errorf("it said %q %d times:\n%s", part, count, b.said)
	}
}

func (b bench) await(what string, hasHappened func() bool) {
	b.t.Helper()
	for start := time.Now(); !hasHappened(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			b.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// awaitDeath takes a file that holds a process's number.
func (b bench) awaitDeath(name string) {
	b.t.Helper()
	var number int
	_, err := fmt.Sscan(b.text(name), &number)
	check(b.t, err)
	b.await("the logger's child to end", func() bool {
		state, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", number))
		return err != nil || strings.Contains(string(state), ") Z ")
	})
}

func (b *bench) afterEachStep(do func(step int)) {
	b.Observers = append(b.Observers, run.Observer{Step: func(p run.Progress, _ train.Step) error {
		do(p.Step)
		return nil
	}})
}

func TestALoggerGetsTheLinesOfTheLogAndIsToldWhereTheRunIs(t *testing.T) {
	b := newBench(t, &script{})
	const command = `echo "$FORAGE_RUN $FORAGE_RUN_CONFIG $FORAGE_STEPS_DONE" >>told; cat >>got`
	check(t, b.startLogged(t.Context(), command, "steps=2"))
	_, err := b.Resume(t.Context(), b.path("a"), b.sets("steps=5")...)
	check(t, err)
	b.wantLoggedInFull(5)
	_, err = b.Fork(t.Context(), b.path("a"), b.path("b"), b.sets("steps=6")...)
	check(t, err)
	want := fmt.Sprintf("%[1]s %[1]s/config.yaml 0\n%[1]s %[1]s/config.yaml 2\n%[2]s %[2]s/config.yaml 5\n", b.path("a"), b.path("b"))
	if got := b.text("told"); got != want {
		t.Errorf("it was told\n%swant\n%s", got, want)
	}
	if strings.Contains(strings.ReplaceAll(b.said.String(), "Waiting for log.command", ""), "log.command ") {
		t.Errorf("a sound logger was reported:\n%s", b.said)
	}
}

func TestALoggerThatStartsReadingAfterAnInterruptGetsEveryLine(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b := newBench(t, &script{})
	b.afterEachStep(func(step int) {
		if step == 3 {
			interrupt()
		}
	})
	// The checkpoint must not wait for the logger.
	err := b.startLogged(ctx, "until [ -e a/checkpoints/step-000003 ]; do sleep 0.01; done; sleep 0.1; cat >got", "steps=9")
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	b.wantLoggedInFull(3)
}

func TestARollbackEndsTheLoggerAndStartsAnother(t *testing.T) {
	collapses := func(step int) (float64, error) {
		if step <= 19 {
			return 1, nil
		}
		return 0, nil
	}
	b := newBench(t, &script{isSilent: true, reward: collapses})
	err := b.startLogged(t.Context(), "cat >after-$FORAGE_STEPS_DONE; echo finished $FORAGE_STEPS_DONE",
		"steps=40 save.every=2 save.keep=1 reward.em=1e-9 "+
			"guard.action=rollback guard.window=2 guard.rollbacks=1 guard.silent_steps=0 guard.min_entropy=0 guard.max_gap=0")
	wantError(t, err, "stopped the run at step 21, after 1 rollbacks")
	var steps []int
	for line := range strings.Lines(b.text("after-0") + b.text("after-18")) {
		var metrics struct{ Step int }
		check(t, json.Unmarshal([]byte(line), &metrics))
		steps = append(steps, metrics.Step)
	}
	if len(steps) != 24 || !slices.Equal(steps[19:], []int{20, 21, 19, 20, 21}) {
		t.Errorf("the loggers got the steps %v", steps)
	}
	b.wantSaid("log.command: finished 0\n")
	b.wantSaid("log.command: finished 18\n")
}

func TestALoggerThatFailsIsReportedWithWhatItMissed(t *testing.T) {
	const all = "did not read 4 of 4 steps, the first of which is step 3."
	for name, c := range map[string]struct{ command, sets, cause, missed string }{
		"exits at once":  {"true", "", "", all},
		"does not exist": {"./absent", "", "has ended (exit status 127)", all},
		"has no folder":  {"cat", "hooks.folder=absent", "could not be started, and the run goes on without it: set hooks.folder", all},
		"never reads":    {"sleep 600", "hooks.timeout=0.01", "did not finish in time, and was killed", all},
		"dies midway":    {"read a; kill -9 $$", "", "has ended (signal: killed)", "read 3 of 4 steps, the first of which is step 4."},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, &script{})
			check(t, b.start(t.Context(), "a", "steps=2"))
			check(t, b.startLogged(t.Context(), c.command, "steps=6 "+c.sets))
			b.wantCheckpoints("a", 2, 6)
			b.wantSaid(c.cause)
			b.wantSaidOnce(c.missed)
		})
	}
}

func TestADeadOrSlowLoggerIsReportedOnceWhileTheRunGoesOn(t *testing.T) {
	for command, report := range map[string]string{
		"printf 'no key' >&2; exit 3": "log.command: no key\nlog.command has ended (exit status 3), and the run goes on without it.",
		"sleep 600":                   "log.command has been behind for more than 10ms.",
	} {
		t.Run(command, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			b := newBench(t, &script{})
			stepsSince := 0
			b.afterEachStep(func(int) {
				time.Sleep(10 * time.Millisecond)
				stepsSince += strings.Count(b.said.String(), report)
				if stepsSince >= 3 {
					interrupt()
				}
			})
			wantError(t, b.startLogged(ctx, command, "steps=1000 hooks.timeout=0.01 guard.action=warn"), "canceled")
			b.wantSaidOnce(report[strings.LastIndex(report, "log.command"):])
		})
	}
}

func TestALoggerThatIgnoresTheEndOfItsInputIsKilledWithItsChildren(t *testing.T) {
	b := newBench(t, &script{})
	b.afterEachStep(func(step int) {
		b.await("the logger to read", func() bool { return strings.Count(b.text("got"), "\n") == step })
	})
	check(t, b.startLogged(t.Context(), "trap '' INT TERM; sleep 600 & echo $! >child; cat >got; wait", "steps=2 hooks.timeout=0.01"))
	b.wantSaidOnce("did not finish in time")
	b.wantLoggedInFull(2)
	b.awaitDeath("child")
}

func TestWhatALoggerLeavesBehindIsEnded(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.startLogged(t.Context(), "sleep 600 >/dev/null 2>&1 & echo $! >child; cat >got", "steps=2"))
	b.wantLoggedInFull(2)
	b.awaitDeath("child")
}

func TestOnlyTheEndOfWhatALoggerPrintsIsShown(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.startLogged(t.Context(), "seq 200000; seq 200000 >&2; cat >got; echo goodbye", "steps=3"))
	b.wantLoggedInFull(3)
	b.wantSaid("bytes that are not shown.")
	b.wantSaid("log.command: 200000\n")
	b.wantSaidOnce("log.command: goodbye\n")
	if b.said.Len() > 100_000 {
		t.Errorf("it said %d bytes", b.said.Len())
	}
}
