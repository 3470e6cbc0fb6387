package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/internal/whole"
)

// runs trains the seeds that are missing, and reads them all.
func (a arm) runs() (runs []curves.Run, err error) {
	for seed := 1; seed <= *seeds; seed++ {
		dir := filepath.Join(*out, fmt.Sprint(strings.NewReplacer(", ", "-", " ", "-").Replace(a.name), "-", seed))
		if err := a.trainUnlessDone(dir, seed); err != nil {
			return nil, fmt.Errorf("%s, seed %d: %w", a.name, seed, err)
		}
		r, err := curves.Read(filepath.Join(dir, "run"))
		if err != nil {
			return nil, err
		}
		runs = append(runs, r)
	}
	return runs, nil
}

func (a arm) trainUnlessDone(dir string, seed int) error {
	version, err := exec.Command(*forage, "--version").Output()
	if err != nil {
		return err
	}
	done, setup := filepath.Join(dir, "done"), fmt.Appendln(version, a.recipe, a.settings, a.writing)
	if finished, _ := os.ReadFile(done); bytes.Equal(finished, setup) {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil { // one that is unfinished, or of another version or other settings, starts again
		return err
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	log.Printf("%s, seed %d", a.name, seed)
	if err := a.train(dir, seed); err != nil {
		return err
	}
	return whole.Replace(done, setup)
}

func (a arm) train(dir string, seed int) error {
	settings := slices.Concat(a.settings, []string{
		"eval.data=" + filepath.Join(dir, "test.jsonl"), "eval.index=" + filepath.Join(dir, "index"), "eval.temperature=1", "eval.every=10",
	})
	demo := []string{"demo", "--recipe", a.recipe, "--seed", fmt.Sprint(seed), "--out", dir}
	if a.writing == nil {
		return call(demo, settings...)
	}
	// The demo only makes the world, the warm start and the config.
	if err := call(demo, "steps=1"); err != nil {
		return err
	}
	return a.trainOnWrittenQuestions(dir, seed, settings)
}

// call shows what the command printed only if it fails.
func call(args []string, settings ...string) error {
	args = slices.Clone(args)
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	if printed, err := exec.Command(*forage, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("forage %s: %w\n%s", args[0], err, printed)
	}
	return nil
}
