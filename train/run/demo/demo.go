// Package demo has a tiny model learn to search a made-up world, offline and in minutes.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/internal/world"
	"github.com/forage/forage/train/run/local"
)

// A Demo makes the world, gives a model a warm start, trains it by reinforcement learning, and scores it.
type Demo struct {
	Machine      *local.Machine
	Dir          string    // a new folder, for all that it makes
	Architecture string    // of the tiny model: qwen3, the default, or qwen3.5
	Log          io.Writer // takes the heading of each stage
	// Observers returns those of its run in a folder, which is best shown only every so many steps.
	Observers func(dir string, every int) []run.Observer
}

// A Result holds the scores on questions that training never showed.
type Result struct {
	Before, After, WithoutSearch eval.Result
	Corpus                       local.Corpus
	Steps                        int // of reinforcement learning

	// Example is the first question of two hops that training put right, if there is one.
	Example                     *rollout.Task
	ExampleBefore, ExampleAfter string // transcripts
}

// Run applies the overrides to reinforcement learning, and to its other runs only those that they must share.
func (d Demo) Run(ctx context.Context, overrides ...recipe.Override) (Result, error) {
	d.Architecture = cmp.Or(d.Architecture, "qwen3")
	if world.Architectures[d.Architecture] == nil {
		return Result{}, usage.Errorf("unknown architecture %q: use qwen3 or qwen3.5", d.Architecture)
	}
	p, err := d.plan(overrides)
	if err != nil {
		return Result{}, err
	}
	if err := d.warmUp(ctx, p); err != nil {
		return Result{}, err
	}
	if err := d.reinforce(ctx, p, d.path("run")); err != nil {
		return Result{}, err
	}
	d.note("\n3. Questions about people, cities and companies that training never showed")
	return d.compare(ctx, p.reinforced)
}

func (d Demo) path(name string) string { return filepath.Join(d.Dir, name) }

func (d Demo) note(format string, args ...any) {
	if d.Log != nil {
		_, _ = fmt.Fprintf(d.Log, format+"\n", args...)
	}
}

func (d Demo) train(ctx context.Context, dir string, settings recipe.Settings, every int) error {
	var observers []run.Observer
	if d.Observers != nil {
		observers = d.Observers(dir, every)
	}
	_, err := run.Trainer{Machine: d.Machine, Observers: observers}.Start(ctx, dir, settings)
	return err
}

// A plan holds the settings of each run. The simulator's two are only for a method that needs one.
type plan struct{ warm, pretraining, simulator, reinforced recipe.Settings }

func (d Demo) plan(user []recipe.Override) (plan, error) {
	method, err := d.Machine.Settings(recipe.Within(user, "recipe", "episode.protocol")...)
	if err != nil {
		return plan{}, err
	}
	if method.Episode.Kind == rollout.Native {
		user = slices.Concat(world.Native(), user)
	}
	reinforced, err := d.reinforcedSettings(method.Needs(), user)
	if err != nil {
		return plan{}, err
	}
	shared := recipe.Within(user, "seed", "deterministic", "episode", "engine")
	tuning := func(preset []recipe.Override, model, data string) (recipe.Settings, error) {
		files := []recipe.Override{recipe.Set("model", d.path(model)), recipe.Set("data", []string{d.path(data)})}
		return d.Machine.Settings(slices.Concat(preset, shared, files)...)
	}
	pretraining, err := tuning(world.Pretraining(), "simulator-start", "facts.jsonl")
	if err != nil {
		return plan{}, err
	}
	simulator, err := tuning(world.Simulator(), untunedSimulator, "searches.jsonl")
	if err != nil {
		return plan{}, err
	}
	warm, err := tuning(world.WarmStart(method.Needs()), "start", "demonstrations.jsonl")
	return plan{warm, pretraining, simulator, reinforced}, err
}

func (d Demo) reinforcedSettings(needs recipe.Needs, user []recipe.Override) (recipe.Settings, error) {
	s, err := d.Machine.Settings(slices.Concat(world.Reinforcement(needs), user)...)
	if err != nil {
		return s, err
	}
	s.Model = d.path("warm")
	s.Data = []string{d.path("train.jsonl")}
	s.Index = d.path("index")
	if needs.Simulator {
		s.Index = ""
		ownSimulator := d.path(untunedSimulator)
		if s.Simulator.Tuned {
			ownSimulator = d.path(tunedSimulator)
		}
		s.Chat.Model = cmp.Or(s.Chat.Model, ownSimulator)
	}
	if needs.SelfPlay {
		s.Data = nil
		s.Index = d.path("seen-index")
	}
	err = s.FitContext(d.Machine.IsGPU(), world.MaxContext)
	return s, usage.Mark(err)
}

func (d Demo) warmUp(ctx context.Context, p plan) error {
	if err := whole.Dir(d.Dir, func(staging string) error { return d.makeWorld(ctx, staging, p) }); err != nil {
		return err
	}
	d.note("\n1. Warm start: from random weights, imitate a teacher that searches at random")
	if p.reinforced.Needs().SelfPlay {
		d.note("   and one that writes questions about what it has read")
	}
	return d.train(ctx, d.path("warm"), p.warm, 100)
}

func (d Demo) reinforce(ctx context.Context, p plan, out string) error {
	s := p.reinforced
	if err := d.makeSimulator(ctx, p); err != nil {
		return err
	}
	d.note("\n2. Reinforcement learning with %s", s.Recipe)
	if s.Needs().Judge && s.Judge.Kind == judge.Demo {
		d.note("   A tiny model cannot judge, so the judge is %s", world.JudgeName)
	}
	return d.train(ctx, out, s, 20)
}
