package progress

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/forage/forage/internal/display"
)

const (
	tick = 200 * time.Millisecond

	// A younger stage is not shown, so that quick work neither flickers nor leaves a line.
	leastAgeOfABar, leastAgeOfALine = time.Second, 2 * time.Second
	// A log's silences grow from the one to the other, as a tenth of the oldest stage's age.
	shortestSilence, longestSilence = 10 * time.Second, 5 * time.Minute

	mostShown = 4 // since hundreds of goroutines may each be waiting for a slow disk
)

// A Screen shows stages on a terminal or in a log. All else that is to appear there must be written through it.
// It is safe for concurrent use. It ignores its own failures to write, since work is to outlive its terminal.
type Screen struct {
	out     io.Writer  // nil if nothing is shown
	columns func() int // nil unless it is a terminal

	mutex              sync.Mutex
	stages             []*Stage // the oldest first
	clock              *time.Timer
	hasBars, isMidLine bool
	wroteAt, loggedAt  time.Time // anything, and a line of progress
}

var (
	shown   atomic.Pointer[Screen]
	nowhere Screen
)

// Show makes a screen the one that Start uses. With nil there is none.
func Show(s *Screen) { shown.Store(s) }

func current() *Screen {
	s := shown.Load()
	return cmp.Or(s, &nowhere)
}

// On returns the screen that w is, or that is shown on it, or else a new one.
func On(w io.Writer) *Screen {
	if s := existing(w); s != nil {
		return s
	}
	s := LinesOn(w)
	if isTerminal(w) && os.Getenv("TERM") != "dumb" {
		s.columns = func() int {
			columns, _, _ := term.GetSize(int(w.(*os.File).Fd())) // which is 0 if the terminal does not say
			return cmp.Or(columns, 80)
		}
	}
	return s
}

// LinesOn is On whose new screen draws no bars, for work during which others may write to w.
func LinesOn(w io.Writer) *Screen {
	if s := existing(w); s != nil {
		return s
	}
	return &Screen{out: w, wroteAt: time.Now()}
}

func existing(w io.Writer) *Screen {
	if file, isFile := w.(*os.File); isFile && current().out == file {
		return current()
	}
	s, _ := w.(*Screen)
	return s
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Start begins a stage. A total that is not known is 0. A nil screen shows nothing.
func (s *Screen) Start(title string, total int, unit string) *Stage {
	now := time.Now()
	title = display.Printable(strings.Join(strings.Fields(title), " "))
	stage := &Stage{title: title, total: total, unit: unit, screen: cmp.Or(s, &nowhere), started: now, pace: pace{origin: mark{time: now}}}
	if stage.screen.out != nil {
		s.add(stage)
	}
	return stage
}

func (s *Screen) add(stage *Stage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stages = append(s.stages, stage)
	if len(s.stages) > 1 {
		return
	}
	s.loggedAt = stage.started
	if s.clock == nil {
		s.clock = time.AfterFunc(tick, s.update)
	} else {
		s.clock.Reset(tick)
	}
}

func (s *Screen) remove(stage *Stage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stages = slices.DeleteFunc(s.stages, func(other *Stage) bool { return other == stage })
	if len(s.stages) == 0 {
		s.erase() // now, since the process may end before the next tick
	}
}

func (s *Screen) update() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.stages) == 0 {
		return
	}
	now := time.Now()
	for _, stage := range s.stages {
		stage.pace.observe(now, stage.count())
	}
	if s.columns != nil {
		s.draw(now)
	} else {
		s.logIfDue(now)
	}
	s.clock.Reset(tick)
}

// toShow leaves a line alone that is still being written, such as a model's streamed reply.
func (s *Screen) toShow(now time.Time, leastAge time.Duration) (stages []*Stage) {
	for _, stage := range s.stages {
		if !s.isMidLine && now.Sub(stage.started) >= leastAge && len(stages) < mostShown {
			stages = append(stages, stage)
		}
	}
	return stages
}

// logIfDue lets other lines put its own off, since they too show that work goes on.
func (s *Screen) logIfDue(now time.Time) {
	silence := min(max(now.Sub(s.stages[0].started)/10, shortestSilence), longestSilence)
	if now.Sub(s.wroteAt) < silence && now.Sub(s.loggedAt) < longestSilence {
		return
	}
	var sentences []string
	for _, stage := range s.toShow(now, leastAgeOfALine) {
		sentences = append(sentences, stage.sentence(now))
	}
	if sentences != nil {
		_, _ = io.WriteString(s.out, strings.Join(sentences, "; ")+"\n")
		s.wroteAt, s.loggedAt = now, now
	}
}

// The terminal's commands.
const (
	eraseLine, eraseBelow = "\x1b[K", "\x1b[J"
	stopWrapping, wrap    = "\x1b[?7l", "\x1b[?7h" // for letters that are two columns wide
	lineUp                = "\x1b[A"
)

// draw leaves the cursor at the start of the bars. So what does not come through the screen, such as XLA's warnings,
// is written over them, and is never erased with them.
func (s *Screen) draw(now time.Time) {
	var rows []string
	for _, stage := range s.toShow(now, leastAgeOfABar) {
		rows = append(rows, stage.row(now, s.columns()-1)) // since some terminals wrap on the last column
	}
	if rows == nil {
		s.erase()
		return
	}
	back := strings.Repeat(lineUp, len(rows)-1) + "\r"
	_, _ = io.WriteString(s.out, "\r"+stopWrapping+strings.Join(rows, eraseLine+"\r\n")+eraseBelow+wrap+back)
	s.hasBars = true
}

func (s *Screen) erase() {
	if s.hasBars {
		// From the second column, since tmux keeps in its history what is erased from the top left corner.
		_, _ = io.WriteString(s.out, "\r "+eraseBelow+"\r"+eraseLine)
		s.hasBars = false
	}
}

// Write puts text above the bars.
func (s *Screen) Write(text []byte) (int, error) { return s.writeTo(s.out, text) }

func (s *Screen) writeTo(w io.Writer, text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	hadBars := s.hasBars
	s.erase()
	n, err := w.Write(text)
	s.wroteAt, s.isMidLine = time.Now(), text[len(text)-1] != '\n'
	if hadBars {
		s.draw(s.wroteAt)
	}
	return n, err
}

// Beside returns a writer to another stream, such as standard output, that keeps clear of the bars if it shares their terminal.
func (s *Screen) Beside(w io.Writer) io.Writer {
	if s.columns == nil || !isTerminal(w) {
		return w
	}
	return beside{s, w}
}

type beside struct {
	screen *Screen
	out    io.Writer
}

func (b beside) Write(text []byte) (int, error) { return b.screen.writeTo(b.out, text) }
