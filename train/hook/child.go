package hook

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/forage/forage/internal/shell"
)

const (
	mostBytes = 64 << 20 // of a reply
	grace     = 2 * time.Second

	// After each of a process's first replies, Forage waits a moment for a line too many.
	watchedReplies = 3
	watchingTime   = 50 * time.Millisecond
)

// A child is one process of a command. It answers one request at a time.
type child struct {
	command  string
	settings Settings
	log      io.Writer

	process *exec.Cmd // nil unless it is running
	input   *os.File
	output  *os.File
	replies *bufio.Scanner
	exited  chan struct{}

	replied      int
	hasReadAhead bool // the scanner holds more than the last reply

	said shell.Tail
}

func (c *child) start() error {
	process, err := shell.Command(c.command, c.settings.Folder, c)
	if err != nil {
		return err
	}
	output, itsEnd, err := os.Pipe() // StdoutPipe would be closed by Wait, perhaps before a last reply is read
	if err != nil {
		return err
	}
	defer itsEnd.Close()
	process.Stdout = itsEnd
	itsInput, input, err := os.Pipe()
	if err != nil {
		return errors.Join(err, output.Close())
	}
	defer itsInput.Close()
	process.Stdin = itsInput
	if err := process.Start(); err != nil {
		return errors.Join(err, input.Close(), output.Close())
	}
	exited := make(chan struct{})
	go func() {
		_ = process.Wait() // its state is reported with the failure
		close(exited)
	}()
	c.process = process
	c.input = input
	c.output = output
	c.exited = exited
	c.replies = bufio.NewScanner(output)
	c.replies.Buffer(nil, mostBytes)
	c.replies.Split(c.splitLine)
	c.replied = 0
	c.hasReadAhead = false
	return nil
}

func (c *child) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, err = bufio.ScanLines(data, atEOF)
	c.hasReadAhead = advance < len(data)
	return advance, line, err
}

// Write takes the process's error output.
func (c *child) Write(text []byte) (int, error) {
	_, _ = c.log.Write(text) // the terminal may be gone
	return c.said.Write(text)
}

// exchange ends the process after any failure, since its next line could answer the wrong request.
func (c *child) exchange(ctx context.Context, request any, read func([]byte) error) error {
	line, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if c.process == nil {
		if err := c.start(); err != nil {
			return err
		}
	}
	err = c.ask(ctx, line, read)
	if err == nil {
		return nil
	}
	process := c.process
	c.end()
	c.release()
	if errors.Is(err, errEnded) {
		err = fmt.Errorf("%w (%v)", err, process.ProcessState)
	}
	return c.withErrorOutput(err)
}

var (
	errEnded   = errors.New("it ended without a reply")
	errSurplus = errors.New("it printed more than one line for a request, so its replies go to the wrong requests, " +
		"and earlier ones may have: print each reply once, and anything else to standard error")
)

// ask also looks for a line too many, which is the only sign of a fault in a hook that does not echo ids.
func (c *child) ask(ctx context.Context, request []byte, read func([]byte) error) error {
	if c.replied > 0 && c.hasSurplus() {
		return errSurplus
	}
	if err := c.await(ctx, request); err != nil {
		return err
	}
	isEarly := shell.Unread(c.input) > len("\n") // a line that comes before the request has been read does not answer it
	if err := read(c.replies.Bytes()); err != nil {
		return err
	}
	c.replied++
	if c.replied <= watchedReplies {
		time.Sleep(watchingTime)
	}
	if isEarly || c.hasSurplus() {
		return errSurplus
	}
	return nil
}

func (c *child) hasSurplus() bool { return c.hasReadAhead || shell.Unread(c.output) > 0 }

// await sends a line, and waits until c.replies holds the next.
func (c *child) await(ctx context.Context, line []byte) error {
	input, replies := c.input, c.replies
	answered := make(chan bool, 1)
	go func() {
		_, _ = input.Write(append(line, '\n')) // if it has gone, so has its output
		answered <- replies.Scan()
	}()
	timer := time.NewTimer(c.settings.timeout())
	defer timer.Stop()
	select {
	case hasReply := <-answered:
		if !hasReply && replies.Err() == nil {
			return errEnded
		}
		return replies.Err()
	case <-timer.C:
		shell.Signal(c.process, syscall.SIGINT) // on which Python says where it was
		return fmt.Errorf("it gave no reply in %v: flush its output after each line, or raise hooks.timeout", c.settings.timeout())
	case <-ctx.Done():
		shell.Signal(c.process, syscall.SIGKILL)
		return ctx.Err()
	}
}

func (c *child) withErrorOutput(err error) error {
	if said := strings.TrimSpace(c.said.String()); said != "" {
		return fmt.Errorf("%w. Its error output ends:\n%s", err, said)
	}
	return err
}

// finish stops a process that has answered every request. A reply that is left over shows that they were out of step.
func (c *child) finish() error {
	if c.process == nil {
		return nil
	}
	c.end()
	defer c.release()
	_ = c.output.SetReadDeadline(time.Now().Add(watchingTime)) // a process outside its group may hold the pipe open
	for c.replies.Scan() {
		var line struct{ Episodes, Text json.RawMessage }
		if json.Unmarshal(c.replies.Bytes(), &line) == nil && (line.Episodes != nil || line.Text != nil) {
			return errSurplus
		}
	}
	return nil
}

func (c *child) release() {
	_ = c.output.Close()
	c.process = nil
}

// end lets the process end by itself at the end of its input, but not for long.
func (c *child) end() {
	_ = c.input.Close()
	select {
	case <-c.exited:
	case <-time.After(grace):
	}
	shell.Signal(c.process, syscall.SIGKILL)
	<-c.exited
}
