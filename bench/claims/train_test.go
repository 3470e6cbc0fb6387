package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The stand-in for forage takes its version and its exit status from the environment, and notes each demo that it is asked for.
const standIn = `#!/bin/sh
if [ "$1" = --version ]; then
	echo "$VERSION"
	exit
fi
mkdir "$7" || exit # the folder after --out, which must be new
echo "$@" >>"$0.calls"
exit "$STATUS"
`

func TestOnlyAFinishedRunOfTheSameVersionAndSettingsIsKept(t *testing.T) {
	*out = t.TempDir()
	*forage = filepath.Join(*out, "forage")
	if err := os.WriteFile(*forage, []byte(standIn), 0o755); err != nil {
		t.Fatal(err)
	}
	short, long := newArm("slate", "steps=1"), newArm("slate", "steps=2")
	for _, c := range []struct {
		when, version, status string
		arm                   arm
		wantRuns              int
	}{
		{"a run that fails", "1", "1", short, 1},
		{"that run again", "1", "0", short, 2},
		{"a finished run", "1", "0", short, 2},
		{"other settings", "1", "0", long, 3},
		{"another version", "2", "0", long, 4},
	} {
		t.Setenv("VERSION", c.version)
		t.Setenv("STATUS", c.status)
		if err := c.arm.trainUnlessDone(filepath.Join(*out, "slate-1"), 1); (err == nil) != (c.status == "0") {
			t.Fatalf("%s: forage exits with %s, and the error is %v", c.when, c.status, err)
		}
		calls, err := os.ReadFile(*forage + ".calls")
		if err != nil {
			t.Fatal(err)
		}
		if runs := strings.Count(string(calls), "\n"); runs != c.wantRuns {
			t.Fatalf("after %s there have been %d runs, want %d", c.when, runs, c.wantRuns)
		}
	}
}
