// Package shell starts a user's own commands, and keeps the end of what they print.
package shell

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Grace is how long a command's error output is still read after it has ended, if what it started holds that open.
const Grace = 2 * time.Second

// Command returns a process that is yet to be started. An empty folder is the current one.
func Command(command, folder string, errorOutput io.Writer) (*exec.Cmd, error) {
	if _, err := os.Stat(folder); folder != "" && err != nil { // or exec would blame the shell
		return nil, fmt.Errorf("set hooks.folder to the folder in which it should run: %w", err)
	}
	process := exec.Command("sh", "-c", command)
	process.Dir = folder
	process.Stderr = errorOutput
	process.WaitDelay = Grace
	process.Env = append(os.Environ(), "PYTHONUNBUFFERED=1") // or a print that is not flushed would look like a hang
	// In a group of its own it is spared the terminal's interrupt, and all that it starts can be ended with it.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return process, nil
}

// Signal reaches a command and all that it has started, if any of them is left.
func Signal(process *exec.Cmd, signal syscall.Signal) { _ = syscall.Kill(-process.Process.Pid, signal) }

// Unread counts the bytes in a pipe, from either of its ends.
func Unread(pipe *os.File) (count int) {
	raw, _ := pipe.SyscallConn() // which fails only for a nil file
	_ = raw.Control(func(fd uintptr) { count, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	return count
}
