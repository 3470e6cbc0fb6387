package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/world"
)

func demoCommand() *cli.Command {
	devices := countFlag("devices", devicesUsage, "")
	devices.Value = 1 // more would only slow so tiny a model down
	return &cli.Command{
		Name: "demo", Usage: "watch a tiny model learn to search a made-up world, offline",
		UsageText: "forage demo",
		Flags: withSettings(
			recipeFlag(),
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "the `N`umber that decides the world, the weights and the samples"},
			outFlag("a new folder, `DIR`, for all that it makes (default: forage-demo, or the next free name)"),
			devices,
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
	plan, err := d.plan(user)
	if err != nil {
		return err
	}
	if err := d.warmUp(plan); err != nil {
		return err
	}
	if err := d.reinforce(plan, d.path("run")); err != nil {
		return err
	}
	note("\n3. Questions about people, cities and companies that training never showed")
	return d.compare(c, plan.reinforced)
}

// A demoPlan holds the settings of each run. Only ZeroSearch has a simulator.
type demoPlan struct{ warm, simulator, reinforced recipe.Settings }

// plan applies all the user's settings to reinforcement learning, and to the other runs
// only those that they must share.
func (d demo) plan(user []recipe.Override) (p demoPlan, err error) {
	chosen, err := d.settings(recipe.Within(user, "recipe")...)
	if err != nil {
		return p, err
	}
	if p.reinforced, err = d.settings(slices.Concat(world.Reinforcement(chosen.Recipe), user)...); err != nil {
		return p, err
	}
	r := &p.reinforced
	if err := r.FitContext(d.isGPU(), world.MaxContext); err != nil {
		return p, usageError{err}
	}
	r.Model, r.Data, r.Index = d.path("warm"), []string{d.path("train.jsonl")}, d.path("index")
	switch r.Recipe {
	case recipe.ZeroSearch:
		r.Index, r.Chat.Model = "", cmp.Or(r.Chat.Model, d.path("simulator"))
	case recipe.SearchMaster:
		r.Index, r.Data = d.path("seen-index"), nil
	}
	shared := recipe.Within(user, "seed", "deterministic", "episode", "engine")
	if p.simulator, err = d.settings(slices.Concat(world.Simulator(), shared)...); err != nil {
		return p, err
	}
	p.warm, err = d.settings(slices.Concat(world.WarmStart(r.Recipe), shared)...)
	p.warm.Model, p.warm.Data = d.path("start"), []string{d.path("demonstrations.jsonl")}
	return p, err
}

func (d demo) warmUp(p demoPlan) error {
	isSelfPlay := p.reinforced.Recipe == recipe.SearchMaster
	if err := whole.Dir(d.dir, func(staging string) error { return makeWorld(d.ctx, staging, p.warm, isSelfPlay) }); err != nil {
		return err
	}
	if note("\n1. Warm start: from random weights, imitate a teacher that searches at random"); isSelfPlay {
		note("   and one that writes questions about what it has read")
	}
	_, err := d.startRun(p.warm, d.path("warm"), 100)
	return err
}

func (d demo) reinforce(p demoPlan, out string) error {
	r := p.reinforced
	if r.Chat.Model == d.path("simulator") {
		note("\n   A second tiny model learns to simulate the warm start's real searches, as labelled by %s", demoJudge)
		if err := d.tuneSimulator(r, p.simulator); err != nil {
			return err
		}
	}
	if note("\n2. Reinforcement learning with %s", r.Recipe); r.Needs().Judge && r.Judge.Kind == judge.Demo {
		note("   A tiny model cannot judge, so the judge is %s", demoJudge)
	}
	_, err := d.startRun(r, out, 20)
	return err
}

func (d demo) compare(c *cli.Context, settings recipe.Settings) error {
	files, err := readQuestions(d.ctx, []string{d.path("test.jsonl")})
	if err != nil {
		return err
	}
	searched, err := d.openCorpus(settings, d.path("index"), nil)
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
			env.Searcher = eval.Empty{}
		} else {
			settings.Model = d.path(name)
			if env, err = d.loadAgent(&settings, searched); err != nil {
				return err
			}
		}
		result, err := d.score(settings, env, eval.Job{Mode: eval.Agent}, rollout.Tasks(files...))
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
	note("Try next:\n  forage ask --model %[1]s --index %[2]s %[3]q\n  forage eval --model %[1]s --index %[2]s --data %[4]s\n  forage view %[1]s\n  forage train --resume %[1]s --steps %[5]d\n",
		d.path("run"), d.path("index"), task.Text, d.path("test.jsonl"), settings.Steps+50)

	return report(c, map[string]any{
		"em_before": before.EM, "em_after": after.EM, "em_without_search": blind.EM, "n": after.N,
		"format_rate_before": before.FormatRate, "corpus": searched.name, "documents": searched.documents,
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
