package run

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/feed"
)

const (
	silentWait         = 3 * time.Second  // for a logger to finish, before the user is told of the wait
	waitAfterInterrupt = 15 * time.Second // which is less than schedulers commonly leave before they kill
)

// A logger gives each step's metrics to log.command, until the run ends or is rolled back. Nothing that the command does is an error.
// It makes notes only from the observer's own functions, so that no two are made at once.
type logger struct {
	settings    recipe.Settings
	folder      *rundir.Run
	note        func(format string, args ...any)
	interrupted <-chan struct{}

	feed       *feed.Feed // nil unless the command was started
	done       int        // the steps before its first line
	unstarted  int        // the steps that found no command
	caughtUpAt time.Time
	isSlow     bool
	hasEnded   bool
}

func (l *logger) observer() Observer {
	if l.settings.Log.Command == "" {
		return Observer{}
	}
	return Observer{Begin: l.begin, Step: l.step, End: func(Progress, []train.Metrics, error) { l.finish() }}
}

func (l *logger) patience() time.Duration {
	return time.Duration(l.settings.Hooks.Timeout * float64(time.Second))
}

func (l *logger) begin(p Progress, _ []train.Metrics) {
	l.done = p.Step
	if err := l.start(); err != nil {
		l.note("log.command could not be started, and the run goes on without it: %v", err)
	}
}

func (l *logger) start() error {
	dir, dirErr := filepath.Abs(l.folder.Dir)
	config, configErr := filepath.Abs(l.folder.ConfigPath())
	err := errors.Join(dirErr, configErr)
	if err != nil {
		return err
	}
	l.feed, err = feed.Start(l.settings.Log.Command, l.settings.Hooks.Folder,
		"FORAGE_RUN="+dir, "FORAGE_RUN_CONFIG="+config, fmt.Sprint("FORAGE_STEPS_DONE=", l.done))
	return err
}

func (l *logger) step(_ Progress, step train.Step) error {
	if l.feed == nil {
		l.unstarted++
		return nil
	}
	l.watch()
	line, err := records.Encode([]train.Metrics{step.Metrics})
	if err != nil { // which metrics.jsonl would have met first
		return err
	}
	l.feed.Send(line)
	return nil
}

// watch reports once that the command is slow, and once that it has ended.
func (l *logger) watch() {
	state := l.feed.State() // before its output is taken, so that its last words come first
	l.showOutput(state != nil)
	switch {
	case l.hasEnded:
	case state != nil:
		l.hasEnded = true
		l.note("log.command has ended (%v), and the run goes on without it.", state)
	case !l.feed.IsBehind():
		l.caughtUpAt = time.Now()
	case !l.isSlow && time.Since(l.caughtUpAt) > l.patience():
		l.isSlow = true
		l.note("log.command has been behind for more than %v. The run does not wait, and keeps up to %d steps for it.",
			l.patience(), feed.Capacity)
	}
}

func (l *logger) showOutput(isLast bool) {
	if isLast && l.feed.Output.String() != "" {
		_, _ = l.feed.Output.Write([]byte("\n")) // its last line may have none
	}
	lines, leftOut := l.feed.Output.TakeLines()
	if leftOut > 0 {
		l.note("log.command printed %d bytes that are not shown.", leftOut)
	}
	for line := range strings.FieldsFuncSeq(lines, func(r rune) bool { return r == '\n' || r == '\r' }) {
		l.note("log.command: %s", display.Printable(line))
	}
}

// finish does nothing the second time.
func (l *logger) finish() {
	tally := feed.Tally{Sent: l.unstarted, Missed: l.unstarted}
	if l.feed != nil {
		tally = l.stop()
	}
	l.feed = nil
	l.unstarted = 0
	if tally.Missed > 0 {
		l.note("log.command did not read %d of %d steps, the first of which is step %d. The run's metrics.jsonl has them.",
			tally.Missed, tally.Sent, l.done+tally.FirstMissed+1)
	}
}

func (l *logger) stop() feed.Tally {
	l.feed.EndInput()
	l.awaitExit()
	state := l.feed.State()
	tally := l.feed.Stop()
	l.showOutput(true)
	switch {
	case state == nil:
		l.note("log.command did not finish in time, and was killed. It should end when its input does, within hooks.timeout.")
	case !state.Success() && !l.hasEnded:
		l.note("log.command has ended (%v).", state)
	}
	return tally
}

func (l *logger) awaitExit() {
	defer progress.Wait("Waiting for log.command").End()
	deadline, silence := time.After(l.patience()), time.After(silentWait)
	interrupted := l.interrupted
	var earlierDeadline <-chan time.Time
	for {
		select {
		case <-silence:
			l.note("Waiting for log.command to finish.")
		case <-interrupted:
			interrupted = nil
			earlierDeadline = time.After(waitAfterInterrupt)
		case <-l.feed.Exited():
			return
		case <-deadline:
			return
		case <-earlierDeadline:
			return
		}
	}
}
