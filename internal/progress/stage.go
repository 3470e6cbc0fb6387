// Package progress shows how far long work has come: as bars on a terminal, and as occasional lines in a log.
//
// Work starts a Stage and counts on it, and a Screen's clock decides what is shown. A process has one standard error, so a
// command names its screen once, with Show, and no function in between has to pass it on. Until then Start shows nothing.
package progress

import (
	"io"
	"io/fs"
	"sync/atomic"
	"time"
)

// Bytes is the unit whose counts are written as sizes. Any other unit is a plural noun, or empty.
const Bytes = "bytes"

// A Stage is a piece of work that is under way. It is safe for concurrent use.
type Stage struct {
	title, unit string
	total       int
	done        atomic.Int64

	screen  *Screen // whose lock guards the rest
	started time.Time
	pace    pace
	due     time.Time // when the work itself expects to end, if it has said
}

// Start begins a stage on the screen that was given to Show. A total that is not known is 0.
func Start(title string, total int, unit string) *Stage { return current().Start(title, total, unit) }

// Wait begins a stage whose work cannot be counted, so that only its time is shown.
func Wait(title string) *Stage { return Start(title, 0, "") }

// Items is Start in the form of local.Options.Progress.
func Items(title string, items int) (done, end func()) {
	s := Start(title, items, "")
	return s.Done, s.End
}

// Copy is io.Copy of a whole file, as a stage.
func Copy(title string, to io.Writer, from fs.File) (int64, error) {
	info, err := from.Stat()
	if err != nil {
		return 0, err
	}
	s := Start(title, int(info.Size()), Bytes)
	defer s.End()
	return io.Copy(io.MultiWriter(to, s), from)
}

// Done counts one item.
func (s *Stage) Done() { s.Add(1) }

// Add counts some items.
func (s *Stage) Add(items int) { s.done.Add(int64(items)) }

// Set says how many items are done in all.
func (s *Stage) Set(done int) { s.done.Store(int64(done)) }

// Write counts bytes.
func (s *Stage) Write(p []byte) (int, error) {
	s.Add(len(p))
	return len(p), nil
}

// Resume is Set for items that were done earlier, and so say nothing of the pace.
func (s *Stage) Resume(done int) {
	s.screen.mutex.Lock()
	defer s.screen.mutex.Unlock()
	s.Set(done)
	s.pace = pace{origin: mark{time.Now(), done}}
}

// Expect gives the time left, for work that knows it better than its count can tell.
func (s *Stage) Expect(left time.Duration) {
	s.screen.mutex.Lock()
	defer s.screen.mutex.Unlock()
	s.due = time.Now().Add(left)
}

// End takes the stage off the screen, however far it came. A second call does nothing.
func (s *Stage) End() { s.screen.remove(s) }

// timeLeft is not positive if it is unknown.
func (s *Stage) timeLeft(now time.Time) time.Duration {
	if !s.due.IsZero() {
		return s.due.Sub(now)
	}
	return s.pace.timeLeft(now, s.total)
}
