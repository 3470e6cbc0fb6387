package rundir_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/forage/forage/internal/rundir"
)

func manifest() rundir.Manifest {
	return rundir.Manifest{
		Model: rundir.Input{Name: "model", SHA256: "1"}, Data: []rundir.Input{{Name: "train.jsonl", SHA256: "2"}},
		Index: &rundir.Input{Name: "wiki.idx", SHA256: "3", Documents: 9},
	}
}

// create starts a run in the folder "run" of a new working folder.
func create(t *testing.T) *rundir.Run {
	t.Chdir(t.TempDir())
	run, err := rundir.Create("run", []byte("steps: 9\n"), manifest())
	check(t, err)
	t.Cleanup(func() { check(t, run.Close()) })
	return run
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

// expectContents compares a file's text, or the names in a folder.
func expectContents(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil {
		entries, err := os.ReadDir(path)
		check(t, err)
		for _, entry := range entries {
			got = fmt.Append(got, entry.Name(), " ")
		}
	}
	if strings.TrimSuffix(string(got), " ") != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o644) }

func weights(text string) func(string) error {
	return func(dir string) error { return write(filepath.Join(dir, "weights"), text) }
}

func TestARunReopensAndIsNeverOverwritten(t *testing.T) {
	run := create(t)
	_, err := rundir.Create("run", []byte("steps: 1\n"), rundir.Manifest{})
	expectError(t, err, "run is not empty")
	expectContents(t, "run/config.yaml", "steps: 9\n")

	opened, err := rundir.Open("run")
	check(t, err)
	if !reflect.DeepEqual(opened.Manifest, run.Manifest) || !rundir.Is("run") || rundir.Is(".") {
		t.Errorf("reopened with %+v; Is gives %v for the run and %v for its parent", opened.Manifest, rundir.Is("run"), rundir.Is("."))
	}
	check(t, opened.Close())
	check(t, run.SetConfig([]byte("steps: 20\n")))
	expectContents(t, opened.ConfigPath(), "steps: 20\n")
}

func TestOpenRefuses(t *testing.T) {
	create(t)
	for text, want := range map[string]string{
		`{"version": 2}`:                     "run/manifest.json has format version 2",
		`{"version": 2, "model": "retyped"}`: "run/manifest.json has format version 2",
		`{}`:                                 "run/manifest.json has format version 0",
		`{"version": 1, "model": 5}`:         "run/manifest.json: json: cannot unmarshal",
		`{"version": 1, "mod`:                "run/manifest.json: unexpected end",
	} {
		check(t, write("run/manifest.json", text))
		_, err := rundir.Open("run")
		expectError(t, err, want)
	}
	_, err := rundir.Open("elsewhere")
	expectError(t, err, "elsewhere is not a run")
}

func TestARunHasOneWriter(t *testing.T) {
	first := create(t)
	second, err := rundir.Open("run")
	check(t, err)
	expectError(t, second.Lock(), "run is being trained by another process")
	check(t, first.Close())
	check(t, second.Lock())
	check(t, second.Close())
}

func TestLockSweepsOnlyWhatTheRunLeftUnfinished(t *testing.T) {
	run := create(t)
	check(t, run.Close())
	check(t, os.Mkdir("run/rollouts", 0o755))
	for _, name := range []string{
		"rollouts/.step-000001.jsonl.gz.WRITER.partial", ".config.yaml.WRITER.partial", ".metrics.jsonl.partial", ".export.partial",
	} {
		check(t, write("run/"+name, "torn"))
	}
	check(t, run.Lock())
	expectContents(t, "run", ".export.partial .lock config.yaml manifest.json metrics.jsonl rollouts")
	expectContents(t, "run/rollouts", "")
}

func TestDiffers(t *testing.T) {
	for _, c := range []struct {
		change func(*rundir.Manifest)
		want   string
	}{
		{func(m *rundir.Manifest) { m.Model.Name, m.Device = "moved", "cuda" }, "<nil>"},
		{func(m *rundir.Manifest) { m.Model.SHA256 = "0" }, "model has changed"},
		{func(m *rundir.Manifest) { m.Data[0].SHA256 = "0" }, "train.jsonl has changed"},
		{func(m *rundir.Manifest) { m.Index.SHA256 = "0" }, "wiki.idx has changed"},
		{func(m *rundir.Manifest) { m.Data = nil }, "a data file or the index has been added or removed"},
		{func(m *rundir.Manifest) { m.Index = nil }, "a data file or the index has been added or removed"},
	} {
		now := manifest()
		c.change(&now)
		expectError(t, rundir.CheckSameInputs(manifest(), now, strings.EqualFold), c.want)
	}
}

func save(t *testing.T, run *rundir.Run, step, keep int, score float64) {
	t.Helper()
	metrics := map[string]float64{"step": float64(step)}
	check(t, run.AppendMetrics(metrics))
	check(t, run.Save(rundir.Checkpoint{Step: step, Metrics: metrics, Score: &score}, keep, weights(fmt.Sprint(step))))
}

func expectFound(t *testing.T, run *rundir.Run, which string, want int) rundir.Checkpoint {
	t.Helper()
	c, err := run.Find(which)
	check(t, err)
	if c.Step != want {
		t.Fatalf("%s is step %d, want %d", which, c.Step, want)
	}
	expectContents(t, filepath.Join(c.Dir, "weights"), fmt.Sprint(want))
	return c
}

func TestTheBestAndTheLastFewAreKept(t *testing.T) {
	run := create(t)
	for i, score := range []float64{0.5, 0.9, 0.9, 0.7, 0.1, 0.2} {
		save(t, run, i+1, 2, score)
	}
	expectContents(t, "run/checkpoints", "step-000003 step-000005 step-000006")
	expectFound(t, run, "best", 3)
	expectFound(t, run, "5", 5)
	_, err := run.Find("4")
	expectError(t, err, "choose from last, best, 3, 5, 6")

	err = run.Save(rundir.Checkpoint{Step: 7}, 1, func(dir string) error {
		check(t, weights("torn")(dir))
		return errors.New("disk full")
	})
	expectError(t, err, "disk full")
	expectContents(t, "run/checkpoints", "step-000003 step-000005 step-000006")

	// A user's own copy is neither resumed from, nor counted, nor removed.
	check(t, os.Mkdir("run/checkpoints/step-000099-best", 0o755))
	save(t, run, 8, 1, 1)
	expectContents(t, "run/checkpoints", "step-000008 step-000099-best")
	expectFound(t, run, "last", 8)
}

func TestDamageCostsOnlyTheLastCheckpoint(t *testing.T) {
	const last = "run/checkpoints/step-000002/"
	for name, damage := range map[string]func() error{
		"a changed byte": func() error { return write(last+"weights", "3") },
		"a lost file":    func() error { return os.Remove(last + "weights") },
		"a torn record":  func() error { return os.Truncate(last+"checkpoint.json", 20) },
		"a lost record":  func() error { return os.Remove(last + "checkpoint.json") },
	} {
		t.Run(name, func(t *testing.T) {
			run := create(t)
			save(t, run, 1, 2, 0)
			save(t, run, 2, 2, 0)
			check(t, damage())
			check(t, os.Mkdir("run/checkpoints/.step-000003.partial", 0o755))
			check(t, run.Close())
			check(t, run.Lock())
			var told error
			c, err := run.LastSound(func(err error) { told = err })
			expectError(t, told, "step-000002 is damaged")
			if err != nil || c.Step != 1 {
				t.Fatalf("got step %d and %v", c.Step, err)
			}
			check(t, run.Rewind(c))
			expectContents(t, "run/checkpoints", "step-000001")
			if aside, _ := filepath.Glob("run/abandoned/*-step-000002"); len(aside) != 1 {
				t.Error("the damaged checkpoint is gone")
			}
		})
	}
}

func TestACheckpointWithNoRecordStillOpens(t *testing.T) {
	run := create(t)
	check(t, os.MkdirAll("run/checkpoints/step-000004", 0o755))
	check(t, weights("4")("run/checkpoints/step-000004"))
	if c, err := run.LastSound(func(err error) { t.Error(err) }); err != nil || c.Step != 4 || c.SettingsPath() != "" {
		t.Errorf("got %+v and %v", c, err)
	}
	check(t, write("run/checkpoints/step-000004/checkpoint.json", `{"version": 2}`))
	_, err := run.LastSound(func(err error) { t.Error(err) })
	expectError(t, err, "has format version 2")
}

func TestRewindMendsTheLog(t *testing.T) {
	const one, two, three = `{"step":1}` + "\n", `{"step":2}` + "\n", `{"step":3}` + "\n"
	for log, want := range map[string]string{
		one + two + three: one + two, one + two + three[:5]: one + two, one + two[:5]: one + two, "?\n" + two + three: two, "": two,
	} {
		t.Run("", func(t *testing.T) {
			run := create(t)
			check(t, write("run/metrics.jsonl", log))
			check(t, run.Rewind(rundir.Checkpoint{Step: 2, Metrics: map[string]float64{"step": 2}}))
			check(t, run.AppendMetrics(map[string]float64{"step": 3}))
			expectContents(t, "run/metrics.jsonl", want+three)
		})
	}
}

func TestRewindDropsLaterEpisodesAndTasks(t *testing.T) {
	run := create(t)
	for step := 1; step <= 3; step++ {
		rows := []any{map[string]int{"step": step}}
		check(t, run.SaveRollouts(step, rows, 1<<20))
		check(t, run.AppendTasks(rows))
	}
	check(t, write("run/rollouts/step-000003.jsonl", "unpacked by the user"))
	check(t, run.Rewind(rundir.Checkpoint{Step: 1}))
	expectContents(t, "run/rollouts", "step-000001.jsonl.gz step-000003.jsonl")
	expectContents(t, "run/tasks.jsonl", "{\"step\":1}\n")
	if rows, err := rundir.ReadRollouts[map[string]int](run, 1); err != nil || fmt.Sprint(rows) != "[map[step:1]]" {
		t.Errorf("got %v and %v", rows, err)
	}
}

func TestRolloutsKeepWithinTheirBound(t *testing.T) {
	run := create(t)
	check(t, run.SaveRollouts(1, []any{"same"}, 1<<20))
	info, err := os.Stat("run/rollouts/step-000001.jsonl.gz")
	check(t, err)
	for step := 2; step <= 6; step++ {
		check(t, run.SaveRollouts(step, []any{"same"}, 3*info.Size()))
	}
	expectContents(t, "run/rollouts", "step-000001.jsonl.gz step-000005.jsonl.gz step-000006.jsonl.gz")
}

func TestAForkOutlivesItsParent(t *testing.T) {
	run := create(t)
	save(t, run, 1, 2, 0)
	save(t, run, 2, 2, 0)
	fork, err := run.Fork("fork", []byte("steps: 5\n"), manifest(), expectFound(t, run, "1", 1), false)
	check(t, err)
	check(t, rundir.Verify("run/checkpoints/step-000001", false))
	defer fork.Close()
	expectContents(t, "run/checkpoints/step-000001/settings.yaml", "steps: 9\n")
	check(t, os.RemoveAll("run"))
	c := expectFound(t, fork, "last", 1)
	check(t, rundir.Verify(c.Dir, false))
	expectContents(t, c.SettingsPath(), "steps: 5\n")
	expectContents(t, "fork/metrics.jsonl", "{\"step\":1}\n")
}

func TestARollbackNeedsASoundCheckpointAndUndoesNoPinnedOne(t *testing.T) {
	run := create(t)
	for i, score := range []float64{0.1, 0.9, 0.5, 1} {
		save(t, run, i+1, 9, score)
	}
	expect := func(upTo, want int, cause string) {
		t.Helper()
		to, err := run.FallBack(upTo)
		expectError(t, err, cause)
		if to.Step != want {
			t.Errorf("up to step %d: got %d, want %d", upTo, to.Step, want)
		}
	}
	expect(3, 2, "<nil>")
	expect(0, 1, "<nil>")
	check(t, write("run/checkpoints/step-000002/weights", "?"))
	expect(3, 3, "<nil>")
	check(t, rundir.Pin("run/checkpoints/step-000004"))
	expect(3, 3, "another run starts from it: continue with --fork run@3")
}

func TestALinkToACheckpointIsOfItsRun(t *testing.T) {
	save(t, create(t), 3, 9, 0)
	check(t, os.Symlink("run/checkpoints/step-000003", "latest"))
	if run, step, isCheckpoint := rundir.Of("latest"); !isCheckpoint || step != 3 || run.Dir != "run" {
		t.Errorf("got %v, step %d and %v", run, step, isCheckpoint)
	}
}
