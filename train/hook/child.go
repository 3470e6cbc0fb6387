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
	"sync"
	"syscall"
	"time"
)

const (
	mostBytes = 64 << 20 // of a reply
	keptBytes = 4 << 10  // of error output
	grace     = 2 * time.Second
)

// A child is one process of a command. It answers one request at a time.
type child struct {
	command  string
	settings Settings
	log      io.Writer

	process *exec.Cmd // nil unless it is running
	input   io.WriteCloser
	output  io.Closer
	replies *bufio.Scanner
	exited  chan struct{}

	mu   sync.Mutex
	said []byte
}

func (c *child) start() error {
	process := exec.Command("sh", "-c", c.command)
	process.Dir = c.settings.Folder
	process.Stderr = c
	process.WaitDelay = grace
	process.Env = append(os.Environ(), "PYTHONUNBUFFERED=1") // or a print that is not flushed would look like a hang
	// In a group of its own it is spared the terminal's interrupt, and all that it starts can be ended with it.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, itsEnd, err := os.Pipe() // StdoutPipe would be closed by Wait, perhaps before a last reply is read
	if err != nil {
		return err
	}
	defer itsEnd.Close()
	process.Stdout = itsEnd
	c.input, err = process.StdinPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return errors.Join(err, output.Close())
	}
	exited := make(chan struct{})
	go func() {
		_ = process.Wait() // its state is reported with the failure
		close(exited)
	}()
	c.process = process
	c.output = output
	c.exited = exited
	c.replies = bufio.NewScanner(output)
	c.replies.Buffer(nil, mostBytes)
	return nil
}

// Write takes the process's error output.
func (c *child) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.said = append(c.said, text...)
	c.said = c.said[max(len(c.said)-keptBytes, 0):]
	_, _ = c.log.Write(text) // the terminal may be gone
	return len(text), nil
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
	hasReply, err := c.await(ctx, line)
	if hasReply {
		err = read(c.replies.Bytes())
		if err == nil {
			return nil
		}
	}
	process := c.process
	c.stop()
	if err == nil {
		err = fmt.Errorf("it ended without a reply (%v)", process.ProcessState)
	}
	return c.withErrorOutput(err)
}

// await sends a line, and waits until c.replies holds the next. With neither that nor an error, the process's output has ended.
func (c *child) await(ctx context.Context, line []byte) (hasReply bool, err error) {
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
		return hasReply, replies.Err()
	case <-timer.C:
		c.signal(syscall.SIGINT) // on which Python says where it was
		return false, fmt.Errorf("it gave no reply in %v: flush its output after each line, or raise hooks.timeout", c.settings.timeout())
	case <-ctx.Done():
		c.signal(syscall.SIGKILL)
		return false, ctx.Err()
	}
}

func (c *child) withErrorOutput(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if said := strings.TrimSpace(string(c.said)); said != "" {
		return fmt.Errorf("%w. Its error output ends:\n%s", err, said)
	}
	return err
}

func (c *child) signal(signal syscall.Signal) { _ = syscall.Kill(-c.process.Process.Pid, signal) } // it may have ended

// stop lets the process end by itself at the end of its input, but not for long.
func (c *child) stop() {
	if c.process == nil {
		return
	}
	_ = c.input.Close()
	select {
	case <-c.exited:
	case <-time.After(grace):
	}
	c.signal(syscall.SIGKILL)
	<-c.exited
	_ = c.output.Close()
	c.process = nil
}
