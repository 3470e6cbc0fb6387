package main

import (
	"context"
	"encoding/json"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

type printedEstimate struct {
	Seconds float64        `json:"seconds_per_step"`
	Lengths episodeLengths `json:"episode_lengths"`
}

func estimateOf(t *testing.T, arguments string) (e printedEstimate) {
	check(t, json.Unmarshal([]byte(mustRun(t, "plan --json --gpu h100 "+arguments)[0]), &e))
	return e
}

func TestAnEstimateTakesARunsOwnEpisodes(t *testing.T) {
	enterReleased(t)
	for _, name := range recipe.Names() {
		run := filepath.Join("repeated", name)
		mustRun(t, "train --steps 1 --config "+filepath.Join("runs", name, "config.yaml")+" --out "+run)
		e, m := estimateOf(t, "--run "+run), metricsOf(t, run)[0]
		// The engine also counts what a second model writes, and SLATE's last action, which is no candidate.
		sampled, least := e.Lengths.Episodes*e.Lengths.SampledTokens, m["sampled_tokens"]
		if name != "search-r1" && name != "s3-r1" && name != "stepsearch" {
			least /= 8
		}
		if e.Lengths.Source != run || sampled < least-0.5 || sampled > m["sampled_tokens"]+0.5 || !(e.Seconds > 0) {
			t.Errorf("%s sampled %g tokens, and its estimate is %+v", name, m["sampled_tokens"], e)
		}
	}

	few := estimateOf(t, "--run repeated/search-r1 --set questions=6000")
	many := estimateOf(t, "--run repeated/search-r1 --set questions=60000")
	if math.Abs(many.Lengths.Episodes/few.Lengths.Episodes-10) > 0.01 || math.Abs(many.Seconds/few.Seconds-10) > 0.01 {
		t.Errorf("ten times the questions gave %+v, after %+v", many, few)
	}
}

func TestARunsEpisodesStandOnlyForItsOwnLimits(t *testing.T) {
	enterReleased(t)
	mustRun(t, "train --steps 1 --config runs/search-r1/config.yaml --out pilot")
	for _, other := range []string{"--recipe s3-r1", "--set episode.turns=1"} {
		output, err := exec.CommandContext(t.Context(), "forage", strings.Fields("plan --gpu h100 --run pilot "+other)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "say nothing of another recipe") {
			t.Errorf("%s gave %v: %s", other, err, output)
		}
	}
}

// A countingLearner counts the sequences that go through the policy, the reference and the critic.
type countingLearner struct {
	scripted.Learner
	scored, updated int
}

func (l *countingLearner) Score(ctx context.Context, batch []lm.Sequence, under lm.Weights, temperature float64) ([][]float32, error) {
	l.scored += len(batch)
	return l.Learner.Score(ctx, batch, under, temperature)
}

func (l *countingLearner) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, rate float64) (lm.Update, error) {
	l.updated += len(batch)
	return l.Learner.Update(ctx, batch, o, rate)
}

func (l *countingLearner) Values(ctx context.Context, batch []lm.Sequence) ([][]float32, error) {
	return l.Score(ctx, batch, lm.Policy, 1)
}

func (l *countingLearner) UpdateValues(_ context.Context, batch []lm.Sequence, _, _ float64) (lm.ValueUpdate, error) {
	l.updated += len(batch)
	return lm.ValueUpdate{GradientNorm: 1}, nil
}

func TestAnEstimateCountsThePassesThatTheLoopMakes(t *testing.T) {
	for _, sets := range []string{
		"", "loss.kl=0 optimizer.mini_batches=1", "loss.kl_in=reward", "loss.old_logprobs=sampler", "loss.correction.level=token",
		"credit.estimator=ppo", "credit.estimator=ppo loss.kl_in=loss", "sampler.urls=http://127.0.0.1:1",
	} {
		var overrides []recipe.Override
		for set := range strings.FieldsSeq("questions=20 samples=2 steps=1 episode.context=4096 " + sets) {
			o, err := recipe.ParseSet(set)
			check(t, err)
			overrides = append(overrides, o)
		}
		s, err := recipe.Load(true, overrides...)
		check(t, err)
		env := scripted.Env(scripted.Says("<answer> a </answer>"), scripted.Finds())
		loop, err := s.Loop(t.Context(), env, []*rollout.Task{scripted.Task("?")}, nil)
		check(t, err)
		learner := &countingLearner{}
		loop.Learner, loop.Critic = learner, learner
		check(t, loop.Run(t.Context(), 1, func(train.Step) error { return nil }))

		groups := slices.Repeat([]sampleGroup{{episodes: make([]lm.Sequence, s.Samples), isTrained: true}}, s.Questions)
		work := workOf(s, sampleStep{groups: groups})
		scored, updated := len(slices.Concat(work.Scored...)), len(slices.Concat(work.Updates...))
		if scored != learner.scored || updated != learner.updated {
			t.Errorf("%q: the estimate scores %d and trains %d, and the loop %d and %d", sets, scored, updated, learner.scored, learner.updated)
		}
	}
}
