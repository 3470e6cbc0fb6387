// Package feed gives lines to a command's standard input without ever waiting for it, and counts those that it did not read.
package feed

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/forage/forage/internal/shell"
)

// Capacity is the number of lines that may wait, beside those in the pipe.
const Capacity = 4096

// A Feed is a command and the lines that wait for it. Its methods are for one goroutine.
type Feed struct {
	Output shell.Tail // both standard output and standard error

	process *exec.Cmd
	exited  chan struct{}
	input   *os.File
	itsEnd  *os.File // stays open, so that what is left in the pipe can be counted
	queue   chan []byte
	written chan int // how many lines went whole into the pipe, once no more will

	sent      int
	unbroken  int // the lines that were queued before any was dropped
	isClosing bool
}

// Start runs a command in a folder, with more variables in its environment.
func Start(command, folder string, variables ...string) (*Feed, error) {
	f := &Feed{exited: make(chan struct{}), queue: make(chan []byte, Capacity), written: make(chan int, 1)}
	var err error
	f.process, err = shell.Command(command, folder, &f.Output)
	if err != nil {
		return nil, err
	}
	f.itsEnd, f.input, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	f.process.Stdin = f.itsEnd
	f.process.Stdout = &f.Output
	f.process.Env = append(f.process.Env, variables...)
	if err := f.process.Start(); err != nil {
		return nil, errors.Join(err, f.input.Close(), f.itsEnd.Close())
	}
	go f.write()
	go f.reap()
	return f, nil
}

func (f *Feed) write() {
	count := 0
	for line := range f.queue {
		if _, err := f.input.Write(line); err != nil {
			break
		}
		count++
	}
	_ = f.input.Close() // Stop may have closed it
	f.written <- count
}

// reap ends at once what the command leaves behind, since later its group's number could be another's.
func (f *Feed) reap() {
	_ = f.process.Wait() // State has the outcome
	shell.Signal(f.process, syscall.SIGKILL)
	close(f.exited)
}

// Send queues a line, which ends with its only newline. It drops the line if the queue is full.
func (f *Feed) Send(line []byte) {
	select {
	case f.queue <- line:
		if f.unbroken == f.sent {
			f.unbroken++
		}
	default:
	}
	f.sent++
}

// IsBehind reports whether a line is waiting to be read.
func (f *Feed) IsBehind() bool { return len(f.queue) > 0 || shell.Unread(f.input) > 0 }

// Exited is closed once the command has ended.
func (f *Feed) Exited() <-chan struct{} { return f.exited }

// State is nil until the command has ended.
func (f *Feed) State() *os.ProcessState {
	select {
	case <-f.exited:
		return f.process.ProcessState
	default:
		return nil
	}
}

// EndInput ends the command's input after the lines that wait. No more may be sent.
func (f *Feed) EndInput() {
	if !f.isClosing {
		close(f.queue)
	}
	f.isClosing = true
}

// A Tally says what became of the lines.
type Tally struct {
	Sent, Missed int
	FirstMissed  int // counted from 0; it is Sent if none was missed
}

// Stop kills the command if it is still running. It must be the last call but for State.
func (f *Feed) Stop() Tally {
	f.EndInput()
	if f.State() == nil {
		shell.Signal(f.process, syscall.SIGKILL)
	}
	<-f.exited
	_ = f.input.Close() // which ends a write to a full pipe
	written := <-f.written
	left, _ := io.ReadAll(f.itsEnd) // which cannot block, with no writer
	_ = f.itsEnd.Close()
	read := written - bytes.Count(left, []byte("\n"))
	return Tally{Sent: f.sent, Missed: f.sent - read, FirstMissed: min(read, f.unbroken)}
}
