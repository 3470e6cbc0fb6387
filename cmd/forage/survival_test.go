package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/recipe"
)

func trainCommandWith(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "forage", append([]string{"train", "--device", "cpu"}, args...)...)
}

// succeed returns all that a command says.
func succeed(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	said, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}
	return string(said)
}

func metricsOf(t *testing.T, dir string) []map[string]float64 {
	log, err := (&rundir.Run{Dir: dir}).Metrics()
	check(t, err)
	return log
}

// startTraining returns once a step has been shown, with the reader of the error output.
func startTraining(t *testing.T, command *exec.Cmd) io.ReadCloser {
	t.Helper()
	progress, err := command.StderrPipe()
	check(t, err)
	check(t, command.Start())
	var said bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(progress, &said)); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "step ") {
			return progress
		}
	}
	t.Fatalf("it ended with %v:\n%s", command.Wait(), &said)
	return nil
}

func awaitStep(t *testing.T, dir string, step int) {
	for deadline := time.Now().Add(5 * time.Minute); len(metricsOf(t, dir)) < step; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s did not reach step %d", dir, step)
		}
	}
}

func TestAHangUpSavesTheLastStep(t *testing.T) {
	enterReleased(t)
	command := trainCommandWith(t, "--config", "runs/search-r1/config.yaml",
		"--steps", "1000000", "--set", "save.every=1000000", "--out", "run")
	check(t, startTraining(t, command).Close())     // as a terminal's would be
	awaitStep(t, "run", len(metricsOf(t, "run"))+3) // by when it has written to the closed pipe
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGHUP, syscall.SIGTERM} {
		check(t, command.Process.Signal(s))
	}
	exit := command.Wait()
	saved, err := (&rundir.Run{Dir: "run"}).LastSound(func(err error) { t.Error(err) })
	if steps := len(metricsOf(t, "run")); err != nil || saved.Step != steps || fmt.Sprint(exit) != "exit status 1" {
		t.Errorf("it ended with %v after %d steps, and saved step %d (%v)", exit, steps, saved.Step, err)
	}
}

func isSaving(dir string) bool {
	partial, _ := filepath.Glob(dir + "/checkpoints/.step-*.partial/*/*")
	return len(partial) > 0
}

// killAfter kills a run soon after a step, or else in the next save after that.
func killAfter(t *testing.T, command *exec.Cmd, dir string, step int, whileSaving bool) {
	t.Helper()
	progress := startTraining(t, command)
	go func() { _, _ = io.Copy(io.Discard, progress) }()
	awaitStep(t, dir, step)
	for deadline := time.Now().Add(time.Minute); whileSaving && !isSaving(dir) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Microsecond)
	}
	check(t, command.Process.Kill())
	if fmt.Sprint(command.Wait()) != "signal: killed" {
		t.Fatal("it had ended by itself")
	}
}

// compareRuns wants the same last checkpoint and the same episodes, to the byte.
func compareRuns(t *testing.T, unbroken, killed string, steps int) {
	t.Helper()
	saved, err := filepath.Glob(fmt.Sprintf("%s/checkpoints/step-%06d/*.safetensors", unbroken, steps))
	check(t, err)
	episodes, err := filepath.Glob(unbroken + "/rollouts/*")
	check(t, err)
	if len(saved) < 2 || len(episodes) != steps || len(metricsOf(t, killed)) != steps {
		t.Fatalf("there are %v, %d steps of episodes and %d of metrics", saved, len(episodes), len(metricsOf(t, killed)))
	}
	for _, path := range append(saved, episodes...) {
		if other := killed + strings.TrimPrefix(path, unbroken); golden.Read(t, other) != golden.Read(t, path) {
			t.Errorf("%s differs from an unbroken run's", other)
		}
	}
}

// make acceptance takes every method, and not just the first.
func TestKillsLoseNothing(t *testing.T) {
	enterReleased(t)
	names := recipe.Names()
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		names = names[:1]
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { surviveKills(t, name, "--config", "runs/"+name+"/config.yaml") })
	}
}

// surviveKills trains twice, in folders of this name, and kills one of the two runs four times: in turn after a step, and while it saves.
func surviveKills(t *testing.T, name string, args ...string) {
	const steps = 32
	args = append(args, "--steps", fmt.Sprint(steps), "--set", "save.every=2")
	succeed(t, trainCommandWith(t, append(args, "--out", name)...))
	dir, torn := name+"-killed", 0
	args = append(args, "--out", dir)
	for kill := range 4 {
		killAfter(t, trainCommandWith(t, args...), dir, 4*kill+3, kill%2 == 1)
		if isSaving(dir) {
			torn++
		}
		args = []string{"--resume", dir}
	}
	t.Logf("%d kills tore a checkpoint", torn)
	succeed(t, trainCommandWith(t, args...))
	compareRuns(t, name, dir, steps)
}
