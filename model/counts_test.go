package model

import (
	"context"
	"math"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/workload"
	"github.com/forage/forage/model/lm"
)

// A paperStep is one of search-r1 with Qwen2.5-3B on an H100.
type paperStep struct {
	pool        Pool
	tenant      Tenant
	episodes    []lm.Sequence
	miniBatches [][]lm.Sequence
}

func newPaperStep(t *testing.T) (s paperStep) {
	var err error
	s.pool, err = CardPool("h100")
	check(t, err)
	options := Options{Context: workload.Context, DecodeChunk: 16, Training: fullTuning()}
	plan, err := Fit(s.pool, Tenant{Architecture: qwen3B, Options: options, MostSlots: 512}, nil)
	check(t, err)
	if plan.Options.MicroBatch != 5120 {
		t.Fatalf("the plan is %+v", plan.Options)
	}
	s.tenant = Tenant{Architecture: qwen3B, Options: plan.Options}
	for number := range workload.Questions * workload.Samples {
		s.episodes = append(s.episodes, workload.Episode(number, 1))
	}
	start := func(batch int) int { return batch * workload.Questions / workload.MiniBatches * workload.Samples }
	for i := range workload.MiniBatches {
		s.miniBatches = append(s.miniBatches, s.episodes[start(i):start(i+1)])
	}
	return s
}

// useful counts the distinct tokens, and the pairs of each with itself and those before it.
func (s paperStep) useful() (tokens, pairs int) {
	triangle := func(n int) int { return n * (n + 1) / 2 }
	tokens, pairs = workload.Questions*workload.Prompt, workload.Questions*triangle(workload.Prompt)
	for _, episode := range s.episodes {
		length := len(episode.Tokens) - 1 // the last token predicts nothing
		tokens += length - workload.Prompt
		pairs += triangle(length) - triangle(workload.Prompt)
	}
	return tokens, pairs
}

func TestAStepOfThePapersSizeWastesFewTokensAndSeldomWaits(t *testing.T) {
	s, computed, prefills := newPaperStep(t), 0, 0
	d := &Device{deterministic: true, group: device.Describe(1, func(l device.Launch) {
		switch l.Name {
		case "embed backward":
			computed += l.Arguments[1].Size() // the tokens, with their padding
		case "prefill, attention":
			prefills++
		}
	})}
	m := loadDescribed(t, d, s.tenant)
	before := d.group[0].Usage().Waits

	// A described device samples only zeros, which would give a question's episodes more in common than they have in training.
	check(t, lockstep.Each(t.Context(), len(s.episodes), func(ctx context.Context, i int) error {
		_, err := workload.Play(ctx, m, s.episodes[i], lm.Seed(i))
		return err
	}))
	score(t, m, lm.Policy, 1, s.episodes...)
	score(t, m, lm.Reference, 1, s.episodes...)
	for _, batch := range s.miniBatches {
		_, err := m.Update(t.Context(), batch, lm.Objective{KL: 0.001, KLEstimator: lm.K3}, 1e-6)
		check(t, err)
	}

	distinct, _ := s.useful()
	waits, ratio := d.group[0].Usage().Waits-before, float64(computed)/float64(distinct)
	prefilled, sampled := m.TokensComputed()
	t.Logf("%d slots prefilled %d tokens and sampled %d", s.tenant.Slots, prefilled, sampled)
	t.Logf("training computed %d tokens for %d distinct ones, %.3f each, and the host waited %d times", computed, distinct, ratio, waits)
	if ratio < 1 || ratio > 1.07 || waits > 15000 {
		t.Error("want 1 to 1.07 tokens for each, and at most 15,000 waits")
	}

	// An estimate's counts are those of the engine itself.
	counted := 0
	for _, calls := range engine.Count(newFootprint(s.tenant, s.pool).engine, true, [][]lm.Sequence{s.episodes}).Prefills {
		counted += calls * qwen3B.config.Layers
	}
	if math.Abs(float64(counted)/float64(prefills)-1) > 0.1 {
		t.Errorf("the engine made %d calls to prefill a layer, and %d were counted", prefills, counted)
	}
}

func TestAStepOfThePapersSizeTrainsWithWhatTheWarmUpCompiled(t *testing.T) {
	s, objective := newPaperStep(t), lm.Objective{KL: 0.001, KLEstimator: lm.K3}
	d := &Device{group: device.Describe(1, func(device.Launch) {})}
	m := loadDescribed(t, d, s.tenant)
	check(t, m.WarmUpTraining(objective))
	warmedUp := d.group[0].Usage().Compiled
	_, err := m.Update(t.Context(), s.miniBatches[0], objective, 1e-6)
	check(t, err)
	if late := d.group[0].Usage().Compiled - warmedUp; late > 0 {
		t.Errorf("%d programs were compiled after the warm-up", late)
	}
}

// TestTheCUDAPathCountsThePairsThatItComputes holds these counts to the calls themselves.
func TestAStepOfThePapersSizeAttendsToFewPairsInVain(t *testing.T) {
	s, computed := newPaperStep(t), int64(0)
	for _, batch := range s.miniBatches {
		work := learner.Count(newFootprint(s.tenant, s.pool).learner, true, 1, batch)
		computed += work.BlockPairs + work.PathPairs
	}
	_, useful := s.useful()
	ratio := float64(computed) / float64(useful)
	t.Logf("attention computed %d pairs for %d useful ones, %.3f each", computed, useful, ratio)
	if ratio < 1 || ratio > 1.15 {
		t.Error("want 1 to 1.15")
	}
}

func TestAStepOfThePapersSizeIsEstimatedAboveItsFloor(t *testing.T) {
	s := newPaperStep(t)
	oldPolicy := s.episodes[len(s.miniBatches[0]):]
	work := StepWork{Sampled: [][]lm.Sequence{s.episodes}, Scored: [][]lm.Sequence{s.episodes, oldPolicy}, Updates: s.miniBatches}
	seconds, _, err := Estimate(nil, s.pool, s.tenant, work)
	check(t, err)
	total := seconds.Decode + seconds.Prefill + seconds.Score + seconds.Update
	t.Logf("%.0f s: %+v", total, seconds)

	// The products alone, at 5.55 GFLOP a token: in sampling, in 1.9 scorings and three times in the update.
	tokens, _ := s.useful()
	if floor := 5.9 * float64(tokens) * 5.55e9 / 650e12; total < floor || total > 420 {
		t.Errorf("want %.0f to 420 s", floor)
	}
}
