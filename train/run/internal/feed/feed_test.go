package feed_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/train/run/internal/feed"
)

// tooMany lines fill the queue and any pipe.
const tooMany = 3 * feed.Capacity

func line(number int) string { return fmt.Sprintf("%0999d\n", number) }

func flooded(t *testing.T, command, folder string) *feed.Feed {
	f, err := feed.Start(command, folder)
	if err != nil {
		t.Fatal(err)
	}
	for i := range tooMany {
		f.Send([]byte(line(i)))
	}
	return f
}

func TestACommandThatNeverReadsMissesEveryLine(t *testing.T) {
	if got := flooded(t, "sleep 600", "").Stop(); got != (feed.Tally{Sent: tooMany, Missed: tooMany}) {
		t.Errorf("got %+v", got)
	}
}

func TestALateCommandGetsWhatWasKeptAndTheRestIsCounted(t *testing.T) {
	dir := t.TempDir()
	f := flooded(t, "until [ -e go ]; do sleep 0.01; done; cat >got", dir)
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Error(err)
	}
	f.EndInput()
	<-f.Exited()
	tally := f.Stop()
	text, err := os.ReadFile(filepath.Join(dir, "got"))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.SplitAfter(string(text), "\n")
	read, unbroken := len(lines)-1, 0
	for lines[unbroken] == line(unbroken) {
		unbroken++
	}
	want := feed.Tally{Sent: tooMany, Missed: tooMany - read, FirstMissed: unbroken}
	if tally != want || unbroken < feed.Capacity || read > 2*feed.Capacity {
		t.Errorf("got %+v, and it read %d lines, the first %d in a row", tally, read, unbroken)
	}
}
