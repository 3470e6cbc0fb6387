package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/forage/forage/internal/doubles/mockterminal"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/remote"
)

// startOnTerminal gives a command a pseudo-terminal for both its outputs, and returns the other end.
func startOnTerminal(t *testing.T, command *exec.Cmd, columns uint16) io.Reader {
	ours, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { _ = ours.Close() })
	fd := int(ours.Fd())
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(t, err)
	theirs, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	defer theirs.Close()
	command.Stdout, command.Stderr = theirs, theirs
	command.Env = append(os.Environ(), "TERM=xterm")
	check(t, command.Start())
	return ours
}

// A heldSearcher answers the query "slow" only once it is let go.
type heldSearcher chan struct{}

func (held heldSearcher) Search(ctx context.Context, query string, _ int) ([]search.Hit, error) {
	if query == "slow" {
		select {
		case <-held:
		case <-ctx.Done():
		}
	}
	return []search.Hit{{Document: search.Document{ID: "d", Title: "Bath", Text: "A city."}, Score: 1}}, nil
}

func TestACommandDrawsABarOnATerminalAndLeavesOnlyItsResults(t *testing.T) {
	const columns = 40
	held, routes := make(heldSearcher), http.NewServeMux()
	remote.Handle(routes, held, 1)
	server := httptest.NewServer(routes)
	defer server.Close()
	queries := filepath.Join(t.TempDir(), "queries.jsonl")
	check(t, os.WriteFile(queries, []byte(`{"_id": "1", "text": "quick"}`+"\n"+`{"_id": "2", "text": "slow"}`), 0o644))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // in case no bar ever comes
	defer cancel()
	command := exec.CommandContext(ctx, "forage", "search", "--index", server.URL+"/retrieve", "--queries", queries)
	terminal := startOnTerminal(t, command, columns)
	bar := regexp.MustCompile(`^███░░░░ Searching: 1( of |/)2, \d+ s (so far|left)$`)
	var sent []byte
	for buffer := make([]byte, 4096); !slices.ContainsFunc(mockterminal.Lines(string(sent), columns), bar.MatchString); {
		n, err := terminal.Read(buffer)
		if err != nil {
			t.Fatalf("no bar came before %v: %q", err, sent)
		}
		sent = append(sent, buffer[:n]...)
	}
	close(held)
	rest, _ := io.ReadAll(terminal) // which ends in an error once the command has gone
	check(t, command.Wait())

	const hit = " (1 hits)\n   1.00  d  Bath\n         A city."
	if got := strings.Join(mockterminal.Lines(string(sent)+string(rest), columns), "\n"); got != "quick"+hit+"\nslow"+hit {
		t.Errorf("the terminal shows:\n%s", got)
	}
}
