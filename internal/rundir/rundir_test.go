package rundir_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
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
	if check(t, err); !reflect.DeepEqual(opened.Manifest, run.Manifest) || !rundir.Is("run") || rundir.Is(".") {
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
	check(t, errors.Join(first.Close(), second.Lock(), second.Close()))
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
		{func(m *rundir.Manifest) { m.Data = nil }, "no longer names the data"},
		{func(m *rundir.Manifest) { m.Index = nil }, "no longer names the data"},
	} {
		now := manifest()
		c.change(&now)
		expectError(t, manifest().Differs(now), c.want)
	}
}

func TestCheckpoints(t *testing.T) {
	run := create(t)
	expectLatest := func(want int) {
		t.Helper()
		step, dir, err := run.Latest()
		if check(t, err); step != want || (dir == "") != (want == 0) {
			t.Fatalf("the latest is step %d in %q, want %d", step, dir, want)
		}
		if want > 0 {
			expectContents(t, filepath.Join(dir, "weights"), fmt.Sprint(want))
		}
	}
	expectLatest(0)
	for _, step := range []int{5, 10, 15} {
		check(t, run.SaveCheckpoint(step, 2, weights(fmt.Sprint(step))))
		expectLatest(step)
	}
	expectContents(t, "run/checkpoints", "step-000010 step-000015")

	err := run.SaveCheckpoint(20, 1, func(dir string) error { return errors.Join(weights("torn")(dir), errors.New("disk full")) })
	expectError(t, err, "disk full")
	expectContents(t, "run/checkpoints", "step-000010 step-000015")
	expectLatest(15)

	// A user's own copy is neither resumed from, nor counted, nor removed.
	check(t, os.Mkdir("run/checkpoints/step-000099-best", 0o755))
	check(t, run.SaveCheckpoint(20, 1, weights("20")))
	expectContents(t, "run/checkpoints", "step-000020 step-000099-best")
	expectLatest(20)
}

func TestRewind(t *testing.T) {
	const one, two, three = `{"step":1}` + "\n", `{"step":2}` + "\n", `{"step":3}` + "\n"
	for _, c := range []struct {
		name, log string
		step      int
		kept, err string
	}{
		{"later steps", one + two + three, 2, one + two, "<nil>"},
		{"no checkpoint", one + two, 0, "", "<nil>"},
		{"a torn last line", one + two + three[:5], 2, one + two, "<nil>"},
		{"a log that stops short", one + two[:5], 2, one + two[:5], "run/metrics.jsonl:2: the log is damaged"},
		{"damage in the middle", one + "?\n" + three, 3, one + "?\n" + three, "run/metrics.jsonl:2: the log is damaged"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := create(t)
			check(t, write("run/metrics.jsonl", c.log))
			last, err := run.Rewind(c.step)
			if expectError(t, err, c.err); err == nil && int(last["step"]) != c.step {
				t.Errorf("the last metrics are %v", last)
			}
			check(t, run.AppendMetrics(map[string]float64{"step": 3}))
			expectContents(t, "run/metrics.jsonl", c.kept+three)
		})
	}
}

func TestRollouts(t *testing.T) {
	run := create(t)
	for step := 1; step <= 3; step++ {
		check(t, errors.Join(run.SaveRollouts(step, []any{"<answer>", step}), run.AppendMetrics(map[string]float64{"step": float64(step)})))
	}
	check(t, write("run/rollouts/step-000003.jsonl", "unpacked by the user"))
	_, err := run.Rewind(1)
	check(t, err)
	expectContents(t, "run/rollouts", "step-000001.jsonl.gz step-000003.jsonl")

	file, err := os.Open("run/rollouts/step-000001.jsonl.gz")
	check(t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	check(t, err)
	if text, err := io.ReadAll(unpacked); err != nil || string(text) != "\"<answer>\"\n1\n" {
		t.Errorf("the rollouts are %q, with error %v", text, err)
	}
}

func TestRewindDropsLaterTasks(t *testing.T) {
	run := create(t)
	for step := range 2 {
		check(t, errors.Join(run.AppendTasks([]any{map[string]int{"step": step + 1}}), run.AppendMetrics(map[string]float64{"step": float64(step + 1)})))
	}
	_, err := run.Rewind(1)
	check(t, err)
	if text, err := os.ReadFile("run/tasks.jsonl"); string(text) != "{\"step\":1}\n" {
		t.Errorf("the tasks are %q, %v", text, err)
	}
}
