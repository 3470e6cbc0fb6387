package model

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// attemptOf makes an action of each run of targets, sampled with their old log-probabilities and given their advantages.
func attemptOf(s lm.Sequence) rollout.Attempt {
	last, end := new(rollout.Turn), 0
	var advantages [][]float64
	for _, target := range s.Targets {
		if target.Position > end {
			last.Observation = s.Tokens[end:target.Position]
			last = &rollout.Turn{Parent: last}
			advantages = append(advantages, nil)
		}
		last.Action.Tokens = append(last.Action.Tokens, s.Tokens[target.Position])
		last.Action.LogProbs = append(last.Action.LogProbs, target.OldLogProb)
		advantages[len(advantages)-1] = append(advantages[len(advantages)-1], float64(target.Advantage))
		end = target.Position + 1
	}
	return rollout.Attempt{Task: new(rollout.Task), First: last.Path()[1], Last: last, TokenAdvantages: advantages}
}

// A gradientKeeper takes an update's gradient in place of stepping.
type gradientKeeper struct {
	*Model
	t        *testing.T
	gradient named
	update   lm.Update
}

func (k *gradientKeeper) Update(_ context.Context, batch []lm.Sequence, o lm.Objective, _ float64) (lm.Update, error) {
	k.gradient, k.update = gradients(k.t, k.Model, batch, o)
	return k.update, nil
}

// The loop is part of this, since it works out the ratio of a whole episode.
func TestEveryLossMatchesPyTorchOffPolicyUnderAnyMicroBatch(t *testing.T) {
	var group rollout.Group
	for _, sequence := range readExpected(t, "qwen3").Batch {
		group = append(group, attemptOf(sequence))
	}
	for name, o := range map[string]Options{
		"one": {MicroBatch: 512}, "several": {MicroBatch: 128}, "unshared": {MicroBatch: 128, NoPrefixSharing: true},
	} {
		o.Training = fullTuning()
		m := open(t, fixture("qwen3"), o)
		for _, kind := range []string{"cispo", "dppo", lm.GSPO} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				want, keeper := readExpected(t, "losses/"+kind), &gradientKeeper{Model: m, t: t}
				collect := func(context.Context, int) ([]rollout.Group, error) { return []rollout.Group{group}, nil }
				loop := train.Loop{
					Recipe:  train.Recipe{Collect: collect, Credit: credit.Reinforce, Objective: want.Objective},
					Learner: keeper, Steps: 1, SamplerLogProbs: true,
				}
				check(t, loop.Run(t.Context(), 1, func(train.Step) error { return nil }))
				assertTensorsClose(t, keeper.gradient, want.stored(t, m.policy[0].Trained(), "gradient."), 1e-5)
				got := []float32{float32(keeper.update.Loss), float32(keeper.update.Clipped)}
				assertClose(t, "the loss and the clipped share", got, []float32{float32(want.Loss), float32(want.Clipped)}, 1e-5)
				if want.Clipped < 0.1 || want.Clipped > 0.9 {
					t.Errorf("a share of %.2f is clipped, so the fixture does not test both sides", want.Clipped)
				}
			})
		}
	}
}

func TestOnPolicyEveryLossHasTheSameGradient(t *testing.T) {
	batch, m := readExpected(t, "qwen3").Batch, open(t, fixture("qwen3"), Options{MicroBatch: 512, Training: fullTuning()})
	batch[0].Targets[0].EpisodeLogRatio = 1 // which must not be read
	o := lm.Objective{OnPolicy: true, ClipLow: 3e-4, ClipHigh: 4e-4, RatioCap: 5, MaxShift: 0.2}
	want, _ := gradients(t, m, batch, o)
	for _, o.Kind = range []string{"cispo", "dppo", lm.GSPO} {
		got, _ := gradients(t, m, batch, o)
		assertTensorsClose(t, got, want, 1e-5)
	}
	o.Kind = "sapo"
	if _, err := m.Update(t.Context(), batch, o, 0); err == nil {
		t.Error("an unknown kind was trained")
	}
}

func TestSampledEntropiesAreThoseOfTheWholeDistribution(t *testing.T) {
	prompt := text(1, 20)
	for _, o := range []Options{{Slots: 3, Entropies: true}, {Slots: 3, Entropies: true, Kernels: "portable"}} {
		m := open(t, fixture("qwen3"), o)
		for _, temperature := range []float64{0.7, 0} {
			r := lm.Request{Context: prompt, Seeds: seeds(3), MaxTokens: 10, Temperature: temperature}
			c := sample(t, m, r)[2]
			last := len(c.Tokens) - 1
			var every []lm.Sequence
			for token := range int32(m.checkpoint.Tokenizer.Size()) {
				every = append(every, predicting(slices.Concat(prompt, c.Tokens[:last], []int32{token}), len(prompt)+last))
			}
			logProbs, entropy := score(t, m, lm.Policy, temperature, every...), 0.0
			for _, logProb := range logProbs {
				entropy -= math.Exp(float64(logProb)) * float64(logProb)
			}
			got := []float32{c.Entropies[last], c.LogProbs[last]}
			assertClose(t, fmt.Sprint("at ", temperature), got, []float32{float32(entropy), logProbs[c.Tokens[last]]}, 1e-4)
		}
	}
}
