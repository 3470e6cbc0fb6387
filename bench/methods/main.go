// Methods trains the six methods on the demo's world, each on as many sampled tokens. It prints a table
// and writes a plot. Runs that it finds finished are kept, so the same command resumes.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
)

var (
	forage = flag.String("forage", "bin/forage", "the program")
	out    = flag.String("out", "runs/methods", "the folder for the runs and for methods.svg")
	budget = flag.Int("budget", 300_000, "the tokens that each run samples")
	seeds  = flag.Int("seeds", 3, "runs of each method")
)

var methods = recipe.Names()

// A run is one method on one seed.
type run struct {
	Before float64 `json:"em_before"`
	After  float64 `json:"em_after"`

	steps int
	curve []point
}

// A point is held-out exact match after so many sampled tokens.
type point struct{ tokens, em float64 }

func main() {
	flag.Parse()
	log.SetFlags(0)
	runs := map[string][]run{}
	for seed := 1; seed <= *seeds; seed++ {
		for _, method := range methods {
			dir := filepath.Join(*out, fmt.Sprintf("%s-%d-%d", method, *budget, seed))
			if err := play(dir, method, seed); err != nil {
				log.Fatalf("%s, seed %d: %v", method, seed, err)
			}
			r, err := read(dir)
			if err != nil {
				log.Fatalf("%s, seed %d: %v", method, seed, err)
			}
			log.Printf("%s, seed %d: %.2f to %.2f in %d steps", method, seed, r.Before, r.After, r.steps)
			runs[method] = append(runs[method], r)
		}
	}
	fmt.Print(table(runs))
	if err := whole.Replace(filepath.Join(*out, "methods.svg"), plot(runs)); err != nil {
		log.Fatal(err)
	}
}

func play(dir, method string, seed int) error {
	if _, err := os.Stat(dir + ".json"); err == nil {
		return nil
	}
	settings, err := recipe.Load(false, recipe.Set("recipe", method))
	if err != nil {
		return err
	}
	warmUp := "0.0001"
	if settings.Needs().Simulator { // whose demo warms up for a larger share of its steps
		warmUp = "0.0003"
	}
	args := []string{"demo", "--json", "--recipe", method, "--seed", fmt.Sprint(seed), "--out", dir}
	for _, set := range []string{
		// The budget ends a run, so what is usually a share of the steps is fixed here.
		fmt.Sprint("token_budget=", *budget), "steps=100000",
		"optimizer.warm_up=" + warmUp, "critic.warm_up=0.00005", "simulator.noise.steps=100",
		"eval.data=" + filepath.Join(dir, "test.jsonl"), "eval.index=" + filepath.Join(dir, "index"),
		"eval.temperature=1", "eval.every=10",
	} {
		args = append(args, "--set", set)
	}
	if err := os.RemoveAll(dir); err != nil { // an unfinished one starts again
		return err
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	var progress strings.Builder
	demo := exec.Command(*forage, args...)
	demo.Stderr = &progress
	result, err := demo.Output()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &progress)
	}
	return whole.Replace(dir+".json", result)
}

func read(dir string) (r run, err error) {
	result, err := os.ReadFile(dir + ".json")
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(result, &r); err != nil {
		return r, err
	}
	tokens := 0.0
	r.curve = []point{{0, r.Before}}
	err = records.Read(filepath.Join(dir, "run", "metrics.jsonl"), func(m train.Metrics, _ int) error {
		r.steps++
		tokens += m["sampled_tokens"]
		if em, isScored := m["eval/em"]; isScored {
			r.curve = append(r.curve, point{tokens, em})
		}
		return nil
	})
	return r, err
}
