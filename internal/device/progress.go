package device

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
)

// progressInterval is how long the compiler works between two lines of progress.
const progressInterval = 10 * time.Second

// A compileProgress tells the user that the compiler is at work. On a GPU it can be for minutes, and for long on one program.
type compileProgress struct {
	out io.Writer

	mutex sync.Mutex
	done  int
	spent time.Duration // by the programs that are done
}

// begin returns the function to call when the program is compiled.
func (p *compileProgress) begin(name string) (end func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	start, before := time.Now(), p.spent
	isCompiled := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() { p.reportUntil(isCompiled, name, start, before) })
	return func() {
		close(isCompiled)
		reporting.Wait()
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.done++
		p.spent += time.Since(start)
	}
}

// reportUntil counts the intervals from the time that earlier programs have spent.
func (p *compileProgress) reportUntil(isCompiled <-chan struct{}, name string, start time.Time, before time.Duration) {
	for due := before.Truncate(progressInterval) + progressInterval; ; due += progressInterval {
		select {
		case <-time.After(time.Until(start.Add(due - before))):
			p.report(name, due)
		case <-isCompiled:
			return
		}
	}
}

func (p *compileProgress) report(name string, spent time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	fmt.Fprintf(p.out, "Compiled %s in %.0f s; now %q\n", english.Plural(p.done, "program", ""), spent.Seconds(), name)
}
