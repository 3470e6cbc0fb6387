package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/internal/world"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "watch a tiny model learn to search a made-up world, offline",
		UsageText: "forage demo",
		Flags: withSettings(
			&cli.StringFlag{Name: "recipe", Value: "search-r1", Usage: "the `METHOD`"},
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "the `N`umber that decides the world, the weights and the samples"},
			outFlag("a new folder, `DIR`, for all that it makes (default: forage-demo, or the next free name)"),
		),
		Action: withSession(runDemo),
	}
}

// A demo is the folder in which the demo works.
type demo struct {
	*session
	dir string
}

func (d demo) path(name string) string { return filepath.Join(d.dir, name) }

func runDemo(c *cli.Context, s *session) error {
	if err := expect(c, 0, 0); err != nil {
		return err
	}
	d := demo{s, c.String("out")}
	for n := 1; !c.IsSet("out") && (n == 1 || whole.CheckUnused(d.dir) != nil); n++ {
		d.dir = strings.TrimSuffix(fmt.Sprint("forage-demo-", n), "-1")
	}
	user, err := overrides(c)
	if err != nil {
		return err
	}
	warm, reinforced, err := d.settings(user)
	if err != nil {
		return err
	}
	if err := whole.Dir(d.dir, func(staging string) error { return makeWorld(s.ctx, staging, warm) }); err != nil {
		return err
	}

	note("\n1. Warm start: from random weights, imitate a teacher that searches at random")
	if _, err := s.startRun(warm, d.path("warm"), 100); err != nil {
		return err
	}
	note("\n2. Reinforcement learning with %s", reinforced.Recipe)
	if _, err := s.startRun(reinforced, d.path("run"), 20); err != nil {
		return err
	}
	note("\n3. Questions about people, cities and companies that training never showed")
	return d.compare(c, reinforced)
}

// settings applies all the user's settings to reinforcement learning, and to the warm start
// only those that the two must share.
func (d demo) settings(user []recipe.Override) (warm, reinforced recipe.Settings, err error) {
	reinforced, err = d.session.settings(slices.Concat(world.Reinforcement(), user)...)
	if err != nil {
		return warm, reinforced, err
	}
	if err := reinforced.FitContext(d.isGPU(), world.MaxContext); err != nil {
		return warm, reinforced, usageError{err}
	}
	warm, err = d.session.settings(slices.Concat(world.WarmStart(), recipe.Within(user, "seed", "deterministic", "episode", "engine"))...)
	warm.Model, warm.Data = d.path("start"), []string{d.path("demonstrations.jsonl")}
	reinforced.Model, reinforced.Data, reinforced.Index = d.path("warm"), []string{d.path("train.jsonl")}, d.path("index")
	return warm, reinforced, err
}

func makeWorld(ctx context.Context, dir string, warm recipe.Settings) error {
	path := demo{dir: dir}.path
	w := world.New(lm.Seed(warm.Seed))
	err := errors.Join(
		records.Write(path("corpus.jsonl"), w.Passages),
		records.Write(path("train.jsonl"), w.Training()),
		records.Write(path("test.jsonl"), w.HeldOut()),
		records.Write(path("demonstrations.jsonl"), w.Demonstrations(warm.Steps*warm.Questions)),
		os.Mkdir(path("start"), 0o755),
		world.DescribeModel(path("start")),
		model.Initialise(path("start"), lm.Seed(warm.Seed)),
	)
	if err == nil {
		_, err = bm25.Build(ctx, path("index"), search.ReadCorpus(path("corpus.jsonl")))
	}
	return err
}

// nothing is a searcher that finds it.
type nothing struct{}

func (nothing) Search(context.Context, string, int) ([]search.Hit, error) { return nil, nil }

func (d demo) compare(c *cli.Context, settings recipe.Settings) error {
	files, err := readQuestions([]string{d.path("test.jsonl")})
	if err != nil {
		return err
	}
	searched, err := d.openCorpus(d.path("index"), nil)
	if err != nil {
		return err
	}
	// The teacher tosses coins, so greedy decoding of the warm start scores anything from 0.1
	// to 0.3 on a hair's difference. Sampling measures the policy itself.
	settings.Eval.Temperature, settings.Eval.Samples = settings.Temperature, 1
	var results []eval.Result
	var env *rollout.Env
	for _, name := range []string{"warm", "run", ""} {
		if name == "" {
			env.Searcher = nothing{}
		} else {
			settings.Model = d.path(name)
			if env, err = d.loadAgent(&settings, searched); err != nil {
				return err
			}
		}
		result, err := d.score(settings, env, eval.Agent, rollout.Tasks(files...))
		if err != nil {
			return err
		}
		results = append(results, result)
	}
	before, after, blind := results[0], results[1], results[2]

	// The episode shown is the first of two hops that training put right, if there is one.
	shown := 0
	for i := range slices.Backward(after.Attempts) {
		if a := after.Attempts[i]; len(a.Task.Hops) == 2 && reward.Score(a, reward.ExactMatch) > reward.Score(before.Attempts[i], reward.ExactMatch) {
			shown = i
		}
	}
	task := after.Attempts[shown].Task
	note("\n%s  (%s)\n\nBefore:\n%s\nAfter:\n%s", task.Text, task.Answers[0], transcript(before.Attempts[shown], env), transcript(after.Attempts[shown], env))
	note("Try next:\n  forage ask --model %[1]s --index %[2]s %[3]q\n  forage eval --model %[1]s --index %[2]s --data %[4]s\n  forage train --resume %[1]s --steps %[5]d\n",
		d.path("run"), d.path("index"), task.Text, d.path("test.jsonl"), settings.Steps+50)

	return report(c, map[string]any{
		"em_before": before.EM, "em_after": after.EM, "em_without_search": blind.EM, "n": after.N,
		"format_rate_before": before.FormatRate, "corpus": searched.name, "documents": searched.Len(),
	}, "Exact match of sampled answers to %d held-out questions, searching %s:\n  %.2f before reinforcement learning\n  %.2f after it\n  %.2f after it, with searches that find nothing",
		after.N, searched, before.EM, after.EM, blind.EM)
}

func transcript(a rollout.Attempt, env *rollout.Env) (text string) {
	for _, turn := range a.Turns() {
		text += " " + turn.Text + "\n"
		if turn.Observation != nil {
			text += "     " + env.Tokenizer.Decode(turn.Observation) + "\n"
		}
	}
	return text
}
