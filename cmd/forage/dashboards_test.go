package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// A wandbSession is what one process of W&B's client has recorded.
type wandbSession struct {
	ID, Name, Axis string
	Config         struct{ Steps int }
	Rows           []map[string]float64
	Finished       bool
}

func wandbSessions(t *testing.T, python, run string) (sessions []wandbSession) {
	for line := range strings.Lines(output(t, python, filepath.Join(packageDir, "testdata/clients/wandb_records.py"), run)) {
		var s wandbSession
		check(t, json.Unmarshal([]byte(line), &s))
		sessions = append(sessions, s)
	}
	if len(sessions) == 0 {
		t.Fatalf("W&B has recorded nothing of %s", run)
	}
	return sessions
}

// keepWandbOffline also turns off its look at the machine, for which it would ask a cloud's metadata service.
func keepWandbOffline(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WANDB_") {
			t.Setenv(name, "") // which restores it afterwards
			check(t, os.Unsetenv(name))
		}
	}
	home := t.TempDir()
	for name, value := range map[string]string{
		"MODE": "offline", "ERROR_REPORTING": "false",
		"X_DISABLE_STATS": "true", "X_DISABLE_META": "true", "X_DISABLE_MACHINE_INFO": "true",
		"CONFIG_DIR": home, "CACHE_DIR": home, "DATA_DIR": home,
	} {
		t.Setenv("WANDB_"+name, value)
	}
}

func TestWandbRecordsARunItsResumptionAndItsFork(t *testing.T) {
	python := os.Getenv("FORAGE_TEST_PYTHON")
	if python == "" {
		t.Skip("needs FORAGE_TEST_PYTHON, an interpreter with testdata/clients/requirements.txt")
	}
	keepWandbOffline(t)
	enterReleased(t)
	logger := fmt.Sprintf("echo noise; '%s' '%s/../../examples/dashboards/wandb_logger.py'", python, packageDir)
	args := append(strings.Fields("train --config runs/search-r1/config.yaml --steps 2 --out a --json --set"), "log.command="+logger)
	var printed []string
	check(t, runInProcess(t.Context(), t, args, func(line string) { printed = append(printed, line) }))
	if len(printed) != 1 || !json.Valid([]byte(printed[0])) {
		t.Errorf("--json printed %q", printed)
	}
	mustRun(t, "train --resume a --steps 3")
	mustRun(t, "train --fork a --steps 4 --out b")

	got := append(wandbSessions(t, python, "a"), wandbSessions(t, python, "b")...)
	id, forksID := got[0].ID, got[len(got)-1].ID
	session := func(id, name string, steps int, rows []map[string]float64) wandbSession {
		return wandbSession{ID: id, Name: name, Axis: "step", Config: struct{ Steps int }{steps}, Rows: rows, Finished: true}
	}
	log := metricsOf(t, "a")
	want := []wandbSession{session(id, "a", 2, log[:2]), session(id, "a", 3, log[2:3]), session(forksID, "b", 4, metricsOf(t, "b"))}
	if !reflect.DeepEqual(got, want) || id == forksID {
		t.Errorf("W&B has recorded\n%+v\nwant, with another id for the fork,\n%+v", got, want)
	}
}
