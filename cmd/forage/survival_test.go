package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/recipe"
)

// startTraining returns once a step has been shown, with the error output closed as a terminal's would be.
func startTraining(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), "forage", append([]string{"train", "--device", "cpu"}, args...)...)
	progress, err := command.StderrPipe()
	check(t, errors.Join(err, command.Start()))
	defer progress.Close()
	var said bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(progress, &said)); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "step ") {
			return command
		}
	}
	t.Fatalf("it ended with %v:\n%s", command.Wait(), &said)
	return nil
}

func writeTiny(t *testing.T, settings string) (config string) {
	dir := t.TempDir()
	model, err := filepath.Abs("../../model/testdata/qwen3")
	check(t, errors.Join(err, os.WriteFile(dir+"/q.csv", []byte("question,answer,context\nWhere?,here,Here.\n"), 0o600)))
	check(t, os.WriteFile(dir+"/tiny.yaml", fmt.Appendf(nil, `{model: %q, data: %q, questions: 1, samples: 2, loss.kl: 0, optimizer.mini_batches: 1, engine: {slots: 2, micro_batch: 64},
 episode: {prompt: "{question}", turns: 0, turn_tokens: 4, context: 64, on_full_context: zero}, %s}`, model, dir+"/q.csv", settings), 0o600))
	return dir + "/tiny.yaml"
}

func TestAHangUpSavesTheLastStep(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "run")
	command := startTraining(t, "--config", writeTiny(t, "steps: 1000000, save.every: 1000000"), "--out", dir)
	run, err := rundir.Open(dir)
	check(t, err)
	for log, _ := run.Metrics(); len(log) < 3; log, _ = run.Metrics() { // by when it has written to the closed pipe
		check(t, command.Process.Signal(syscall.Signal(0)))
		time.Sleep(10 * time.Millisecond)
	}
	check(t, errors.Join(command.Process.Signal(syscall.SIGHUP), command.Process.Signal(syscall.SIGHUP), command.Process.Signal(syscall.SIGTERM)))
	exit := command.Wait()
	saved, err := run.LastSound(func(err error) { t.Error(err) })
	if log, _ := run.Metrics(); err != nil || saved.Step != len(log) || fmt.Sprint(exit) != "exit status 1" {
		t.Errorf("it ended with %v after %d steps, and saved step %d (%v)", exit, len(log), saved.Step, err)
	}
}

func TestACollapseIsRolledBackAndThenStopsTheRun(t *testing.T) {
	t.Parallel()
	const falls = `import json, sys
for line in sys.stdin:
    reward = float(json.loads(line)["step"] <= 19)
    print(json.dumps({"episodes": [{"reward": reward}, {"reward": reward}]}))`
	overrides, err := recipe.ReadConfig(writeTiny(t, "steps: 40, save: {every: 2, keep: 1}, optimizer.warm_up: 0, guard: {action: rollback, window: 2, rollbacks: 1, silent_steps: 0}"))
	check(t, err)
	s, dir := &session{ctx: t.Context(), kind: plugin.CPU}, filepath.Join(t.TempDir(), "run")
	settings, err := s.settings(append(overrides, recipe.Set("reward.command", "python3 -c '"+falls+"'"))...)
	check(t, err)
	if _, err := s.startRun(settings, dir, 100); !strings.Contains(fmt.Sprint(err), "stopped the run at step 21, after 1 rollbacks: reward has fallen from 1 to 0") {
		t.Fatalf("got %v", err)
	}
	run, err := rundir.Open(dir)
	check(t, err)
	alarms, _ := run.Alarms()
	log, _ := run.Metrics()
	best, _ := run.Find("best")
	if len(alarms) != 2 || *alarms[0].BackTo != 18 || len(log) != 21 || log[18]["learning_rate"] != log[17]["learning_rate"]/2 || best.Step != 18 {
		t.Errorf("got the alarms %+v, the best step %d and the log %v", alarms, best.Step, log)
	}
}

// TestKillsLoseNothing kills the six recipes twenty times: in turn at random, and while they save.
func TestKillsLoseNothing(t *testing.T) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes minutes: run make acceptance")
	}
	s := &session{ctx: t.Context(), kind: plugin.CPU}
	d := demo{s, t.TempDir()}
	kills := map[string]int{}
	for i, name := range []string{"searchmaster", "zerosearch", "search-r1", "s3-r1", "stepsearch", "slate"} {
		p, err := d.plan([]recipe.Override{
			recipe.Set("recipe", name), recipe.Set("deterministic", true), recipe.Set("steps", 24), recipe.Set("questions", 4), recipe.Set("save.every", 2),
			recipe.Set("selfplay.gate", false), recipe.Set("synth.simulator.samples", 1), recipe.Set("chat.max_failure_rate", 1), recipe.Set("engine.slots", 32),
		})
		check(t, err)
		if p.warm.Steps, p.simulator.Steps = 150, 60; i == 0 {
			check(t, d.warmUp(p)) // SearchMaster's teaches both roles
			held, err := os.ReadFile(d.path("test.jsonl"))
			lines := bytes.SplitAfter(held, []byte("\n"))
			check(t, errors.Join(err, os.WriteFile(d.path("train.jsonl"), bytes.Join(lines[:30], nil), 0o600))) // three epochs and more
		}
		check(t, d.reinforce(p, d.path(name)))
		kills[name] = 4 - min(i/2, 1)
	}
	for name, count := range kills {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole, dir := d.path(name), d.path(name+"-killed")
			args, torn := []string{"--config", whole + "/config.yaml", "--out", dir}, 0
			saving := func() bool {
				partial, _ := filepath.Glob(dir + "/checkpoints/.step-*.partial/*")
				return len(partial) > 0
			}
			for kill := range count {
				command := startTraining(t, args...)
				// Each gets further, and the first epoch ends in step 8.
				for until := 4*kill + 3; ; time.Sleep(5 * time.Millisecond) {
					if log, _ := (&rundir.Run{Dir: dir}).Metrics(); len(log) >= until {
						break
					}
				}
				if kill%2 == 0 {
					time.Sleep(rand.N(200 * time.Millisecond))
				}
				for deadline := time.Now().Add(time.Minute); kill%2 == 1 && !saving() && time.Now().Before(deadline); {
					time.Sleep(200 * time.Microsecond)
				}
				if check(t, command.Process.Kill()); fmt.Sprint(command.Wait()) != "signal: killed" {
					t.Fatal("it had ended by itself")
				}
				if args = []string{"--resume", dir}; saving() {
					torn++
				}
			}
			output(t, "forage", append([]string{"train", "--device", "cpu"}, args...)...)
			for _, file := range []string{"checkpoints/step-000024/model.safetensors", "checkpoints/step-000024/optimizer.safetensors", "rollouts/step-000013.jsonl.gz"} {
				got, _ := os.ReadFile(filepath.Join(dir, file))
				if want, err := os.ReadFile(filepath.Join(whole, file)); err != nil || !bytes.Equal(got, want) {
					t.Errorf("%s differs from an unbroken run's (%v)", file, err)
				}
			}
			log, err := (&rundir.Run{Dir: dir}).Metrics()
			if t.Logf("%d kills tore a checkpoint", torn); err != nil || len(log) != 24 || torn == 0 {
				t.Errorf("the log has %d steps (%v)", len(log), err)
			}
		})
	}
}
