// Compare times Forage and its peers on the same model and tokens, and prints a report in Markdown.
// Its last line is JSON: for each job, the fastest peer's time over Forage's.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/bench/internal/work"
)

var (
	device       = flag.String("device", "cpu", "cpu or cuda")
	precision    = flag.String("precision", "", "float32, the default on a CPU, or bfloat16, the default on a GPU; for the peers too")
	architecture = flag.String("architecture", "", "qwen3.5 times a model of that kind, in place of the device's usual one")
	python       = flag.String("python", "python3", "the interpreter that has the peers")
	scripts      = flag.String("peers", "bench/peers", "the folder of the peers' scripts")
	rounds       = flag.Int("rounds", 3, "turns that each side takes")
	job          = flag.String("serve", "", "be Forage's worker for the job in this file")
)

// A peer is left out, and the report says so, unless Python finds its module.
type peer struct {
	name, script, module string
	jobs                 []string
	device               string // if it is timed on only one
}

var peers = []peer{
	{"TRL", "with_trl.py", "trl", []string{work.GRPOStep}, ""},
	{"transformers", "with_torch.py", "transformers", []string{work.AgentStep, work.Decode, work.Backward, work.HeadLoss}, ""},
	{"llama.cpp", "with_llama_cpp.py", "llama_cpp", []string{work.Decode}, "cpu"},
	{"vLLM", "with_vllm.py", "vllm", []string{work.Decode}, "cuda"},
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *job != "" {
		err = serve(ctx, *job)
	} else {
		err = compare(ctx, flag.Args())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

// compare does the named jobs, or all.
func compare(ctx context.Context, names []string) error {
	shape, jobs := work.Jobs(*device)
	switch *architecture {
	case "":
	case "qwen3.5":
		shape = work.Qwen35
		peers = slices.DeleteFunc(peers, func(p peer) bool { return p.module == "llama_cpp" }) // whose script writes only a Llama
		if len(names) == 0 {
			names = []string{work.Decode, work.Backward} // TRL's step would not fit 24 GB beside Forage's
		}
	default:
		return errors.New("-architecture must be qwen3.5, or left out")
	}
	if len(names) > 0 {
		jobs = slices.DeleteFunc(jobs, func(j work.Job) bool { return !slices.Contains(names, j.Name) })
		if len(jobs) != len(names) {
			known := []string{work.GRPOStep, work.AgentStep, work.Decode, work.Backward, work.HeadLoss}
			return fmt.Errorf("a job among %v is unknown or repeated: choose from %v", names, known)
		}
	}
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	if *precision == "" && *device == "cuda" {
		*precision = "bfloat16"
	}
	*precision = cmp.Or(*precision, "float32")
	if *precision != "float32" && *precision != "bfloat16" {
		return errors.New("-precision must be float32 or bfloat16")
	}
	dir, err := os.MkdirTemp("", "forage-compare")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := shape.Write(dir); err != nil {
		return err
	}
	r := newReport(shape)
	for _, job := range jobs {
		job.Model, job.Precision = dir, *precision
		workers, err := enter(ctx, job, r)
		if err != nil {
			r.failures = append(r.failures, fmt.Errorf("%s: %w", job.Name, err))
		}
		r.add(job, workers)
	}
	r.finish()
	err = json.NewEncoder(os.Stdout).Encode(r.ratios)
	return errors.Join(append(r.failures, err)...)
}

// enter races a job, and returns the workers that finished, Forage's first.
func enter(ctx context.Context, job work.Job, r *report) (finished []*race.Worker, err error) {
	path := filepath.Join(job.Model, "job.json")
	if err := work.WriteJSON(path, job); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	entrants := []*race.Worker{{Name: forage, Process: exec.CommandContext(ctx, self, "-serve", path)}}
	for _, p := range peers {
		if !slices.Contains(p.jobs, job.Name) || p.device != "" && p.device != *device {
			continue
		}
		version, err := exec.CommandContext(ctx, *python, "-c", "import "+p.module+" as m; print(m.__version__, end='')").Output()
		if err != nil {
			r.peers[p.name] = "is not installed"
			continue
		}
		r.peers[p.name] = string(version)
		process := exec.CommandContext(ctx, *python, "-B", filepath.Join(*scripts, p.script), path)
		process.Env = append(os.Environ(), race.RetainFreedMemory)
		entrants = append(entrants, &race.Worker{Name: p.name, Process: process})
	}
	// Each side wants a GPU's whole memory, so there they cannot take turns.
	together := len(entrants)
	if *device == "cuda" {
		together = 1
	}
	for heat := range slices.Chunk(entrants, together) {
		if failure := race.TakeTurns(heat, *rounds); failure != nil {
			err = errors.Join(err, failure)
		} else {
			finished = append(finished, heat...)
		}
	}
	return finished, err
}

// serve is Forage's own worker.
func serve(ctx context.Context, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var job work.Job
	if err := json.Unmarshal(text, &job); err != nil {
		return err
	}
	run, release, err := job.Prepare(ctx)
	if err != nil {
		return err
	}
	defer release()
	return race.Serve(run)
}
