package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/forage/forage/internal/display"
)

// note reports progress, on standard error.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// noteOn notes something about a file.
func noteOn(path, text string) { note("%s", display.Printable(path+": "+text+".")) }

// report prints a result: value as a line of JSON with --json, and otherwise the text.
func report(c *cli.Context, value any, format string, args ...any) error {
	if !c.Bool("json") {
		_, err := fmt.Println(display.Printable(fmt.Sprintf(format, args...)))
		return err
	}
	line := json.NewEncoder(os.Stdout)
	line.SetEscapeHTML(false)
	return line.Encode(value)
}

func isTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// newBar draws only on a terminal.
func newBar(title string, total int, options ...progressbar.Option) *progressbar.ProgressBar {
	screen := io.Discard
	if isTerminal() {
		screen = os.Stderr
	}
	return progressbar.NewOptions(total, append(options,
		progressbar.OptionSetWriter(screen),
		progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)...)
}

// progress returns a function to call after each item, and one for the end. Away from a terminal it notes each tenth,
// and more often if those are slow.
func progress(title string, total int) (done, end func()) {
	bar, isDrawn := newBar(title, total), isTerminal()
	var count atomic.Int64
	var isOverdue atomic.Bool
	const longestSilence = 15 * time.Second
	silence := time.AfterFunc(longestSilence, func() { isOverdue.Store(true) })
	done = func() {
		_ = bar.Add(1)
		n := int(count.Add(1))
		wasOverdue := isOverdue.Swap(false)
		if !isDrawn && (wasOverdue || n*10/total > (n-1)*10/total) {
			note("%s: %d of %d", title, n, total)
			silence.Reset(longestSilence)
		}
	}
	return done, func() { _ = bar.Close() }
}
