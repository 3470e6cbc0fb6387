package model

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/lm"
)

const paperQuestions, paperSamples, paperPrompt = 512, 5, 150

// playLikeSearchR1 plays an episode with the lengths of the paper's: one to four searches of three passages each.
func playLikeSearchR1(ctx context.Context, m *Model, number int) (s lm.Sequence, err error) {
	random, over := rand.New(rand.NewPCG(1, uint64(number))), make(chan struct{})
	defer close(over)
	searches, _ := slices.BinarySearch([]int{0, 10, 30, 65, 100}, 1+random.IntN(100)) // by their percentiles
	s.Tokens = text(uint64(number/paperSamples), paperPrompt)
	for turn := range searches + 1 {
		length := min(max(int(math.Exp(4.54+0.6*random.NormFloat64())), 8), 500)
		request := lm.Request{Context: s.Tokens, Seeds: []lm.Seed{lm.Seed(number)}, MaxTokens: length, Temperature: 1, KeepUntil: over}
		if _, err := m.Sample(ctx, request); err != nil {
			return s, err
		}
		// A described device samples only zeros, which would give a question's episodes more in common than they have.
		longer := predicting(slices.Concat(s.Tokens, text(random.Uint64(), length)), len(s.Tokens))
		s.Tokens, s.Targets = longer.Tokens, append(s.Targets, longer.Targets...)
		if turn < searches {
			s.Tokens = append(s.Tokens, text(random.Uint64(), 440+random.IntN(61))...)
		}
	}
	return s, nil
}

func TestAStepOfThePapersSizeWastesFewTokensAndSeldomWaits(t *testing.T) {
	pool, err := CardPool("h100")
	check(t, err)
	options := Options{Context: 5120, DecodeChunk: 16, Training: fullTuning()}
	plan, err := Fit(pool, Tenant{Architecture: qwen3B, Options: options, MostSlots: 512}, nil)
	check(t, err)
	if plan.Options.MicroBatch != 5120 {
		t.Fatalf("the plan is %+v", plan.Options)
	}
	computed := 0
	d := &Device{deterministic: true, group: device.Describe(1, func(l device.Launch) {
		if l.Name == "embed backward" {
			computed += l.Arguments[1].Size() // the tokens, with their padding
		}
	})}
	m := loadDescribed(t, d, Tenant{Architecture: qwen3B, Options: plan.Options})
	before := d.group[0].Usage().Waits

	episodes := make([]lm.Sequence, paperQuestions*paperSamples)
	check(t, lockstep.Each(t.Context(), len(episodes), func(ctx context.Context, i int) (err error) {
		episodes[i], err = playLikeSearchR1(ctx, m, i)
		return err
	}))
	score(t, m, lm.Policy, 1, episodes...)
	score(t, m, lm.Reference, 1, episodes...)
	const miniBatches = 10
	for i := range miniBatches {
		batch := episodes[i*paperQuestions/miniBatches*paperSamples : (i+1)*paperQuestions/miniBatches*paperSamples]
		_, err := m.Update(t.Context(), batch, lm.Objective{KL: 0.001, KLEstimator: lm.K3}, 1e-6)
		check(t, err)
	}

	distinct := paperQuestions * paperPrompt
	for _, episode := range episodes {
		distinct += len(episode.Tokens) - 1 - paperPrompt // the last token predicts nothing
	}
	waits, ratio := d.group[0].Usage().Waits-before, float64(computed)/float64(distinct)
	prefilled, sampled := m.TokensComputed()
	t.Logf("%d slots prefilled %d tokens and sampled %d", plan.Options.Slots, prefilled, sampled)
	t.Logf("training computed %d tokens for %d distinct ones, %.3f each, and the host waited %d times", computed, distinct, ratio, waits)
	if ratio < 1 || ratio > 1.07 || waits > 15000 {
		t.Error("want 1 to 1.07 tokens for each, and at most 15,000 waits")
	}
}
