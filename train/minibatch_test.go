package train_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func silentGroup() rollout.Group { return rollout.Group{attempt(1, "s"), attempt(1, "ss")} }
func signalGroup() rollout.Group { return rollout.Group{attempt(1, "a"), attempt(0, "b")} }

// drawGroups starts each attempt with its group's number, which is then Tokens[1].
func drawGroups(r *rapid.T) []rollout.Group {
	groups := make([]rollout.Group, rapid.IntRange(1, 6).Draw(r, "groups"))
	for i := range groups {
		isHooked := rapid.Bool().Draw(r, "hooked")
		for range rapid.IntRange(1, 3).Draw(r, "attempts") {
			action := string(rune('0'+i)) + rapid.StringMatching("[abx]{0,3}").Draw(r, "action")
			a := attempt(float64(rapid.IntRange(0, 1).Draw(r, "reward")), action, "--", "b")
			if isHooked {
				a.TurnAdvantages = []float64{0, float64(rapid.IntRange(0, 1).Draw(r, "own advantage"))}
			}
			groups[i] = append(groups[i], a)
		}
	}
	return groups
}

func drawLoop(r *rapid.T) train.Loop {
	loop, _ := loopOver(drawGroups(r)...)
	modes := []string{train.TokenMean, train.SeqMeanTokenSum, train.SeqMeanTokenMean, train.SeqMeanTokenSumNorm}
	loop.Aggregation = train.Aggregation{Mode: rapid.SampledFrom(modes).Draw(r, "mode"), Constant: 10}
	loop.MiniBatches = rapid.IntRange(1, 4).Draw(r, "mini-batches")
	loop.Objective.KL = rapid.SampledFrom([]float64{0, 0.1}).Draw(r, "KL")
	loop.RewardKL = rapid.SampledFrom([]float64{0, 0, 0.01}).Draw(r, "KL in the reward")
	if rapid.Bool().Draw(r, "critic") {
		loop.Valuation = &train.Valuation{}
	}
	switch level := rapid.SampledFrom([]string{"off", "token", "sequence"}).Draw(r, "level"); level {
	case "off":
		loop.SamplerLogProbs = rapid.Bool().Draw(r, "sampler's log-probabilities")
	default:
		loop.Correction = train.Correction{
			Level: level, Cap: 2, Normalize: rapid.Bool().Draw(r, "normalize"),
			RejectBy: "k1", RejectAbove: rapid.SampledFrom([]float64{0, 0.6}).Draw(r, "reject above"),
		}
	}
	return *loop
}

// withoutSilentGroups goes by the advantages that the learner was given.
func withoutSilentGroups(updates []scripted.Update) (kept [][]lm.Sequence) {
	for _, u := range updates {
		hasSignal := map[int32]bool{}
		for _, s := range u.Batch {
			if slices.ContainsFunc(s.Targets, func(t lm.Target) bool { return t.Advantage != 0 }) {
				hasSignal[s.Tokens[1]] = true
			}
		}
		if len(hasSignal) > 0 {
			kept = append(kept, slices.DeleteFunc(u.Batch, func(s lm.Sequence) bool { return !hasSignal[s.Tokens[1]] }))
		}
	}
	return kept
}

func TestSkippingGivesTheSameBatchesLessTheSilentGroups(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		drawn := drawLoop(r)
		updatesOf := func(skip bool) (policy []scripted.Update, criticWeights []float64) {
			loop := drawn
			critic := &letterCritic{}
			learner := &scripted.Learner{Gap: map[int32]float32{'a': 0.25, 'b': -0.125, 'x': 1}}
			loop.Learner = learner
			loop.Critic = critic
			loop.SkipSilentGroups = skip
			if err := loop.Run(t.Context(), 1, func(train.Step) error { return nil }); err != nil {
				r.Fatal(err)
			}
			return learner.Updates, column(critic.updates, weight)
		}
		all, wantWeights := updatesOf(false)
		got, gotWeights := updatesOf(true)
		want := withoutSilentGroups(all)
		if len(got) != len(want) || !slices.Equal(gotWeights, wantWeights) {
			r.Fatalf("%d updates, want %d; the critic's weights are %v, want %v", len(got), len(want), gotWeights, wantWeights)
		}
		for i, u := range got {
			if u.Objective.OnPolicy { // and so reads no old log-probabilities
				clearOldLogProbs(want[i])
			}
			if !reflect.DeepEqual(u.Batch, want[i]) || u.Objective.OnPolicy && i > 0 {
				r.Fatalf("update %d is %+v, want %+v", i, u, want[i])
			}
		}
	})
}

func clearOldLogProbs(batch []lm.Sequence) {
	for _, s := range batch {
		for i := range s.Targets {
			s.Targets[i].OldLogProb = 0
		}
	}
}

// The three mini-batches are all silent, half silent, and not silent.
func TestSkippedGroupsAreScoredOnlyWhereTheyBearOnOthers(t *testing.T) {
	addCritic := func(l *train.Loop) { l.Valuation, l.Critic = &train.Valuation{}, &letterCritic{} }
	correct := func(normalize bool, rejectAbove float64) func(*train.Loop) {
		return func(l *train.Loop) {
			l.Correction = train.Correction{Level: "token", Cap: 2, Normalize: normalize, RejectBy: "k1", RejectAbove: rejectAbove}
		}
	}
	for _, c := range []struct {
		name    string
		change  func(*train.Loop)
		scoring string
	}{
		{"plain", func(*train.Loop) {}, "reference scores 6, policy scores 4"},
		{"a critic", addCritic, "reference scores 6, policy scores 4"},
		{"a correction", correct(false, 0), "reference scores 6, policy scores 6"},
		{"rejection", correct(false, 1), "reference scores 6, policy scores 8"},
		{"normalisation", correct(true, 0), "reference scores 6, policy scores 12"},
	} {
		t.Run(c.name, func(t *testing.T) {
			loop, learner := loopOver(silentGroup(), silentGroup(), silentGroup(), signalGroup(), signalGroup(), signalGroup())
			loop.SkipSilentGroups = true
			loop.MiniBatches = 3
			loop.Objective.KL = 0.1
			c.change(loop)
			metrics := run(t, loop)
			expectMetrics(t, metrics, train.Metrics{"updates": 2, "skipped_groups": 3, "silent_token_rate": 9.0 / 15, "signal_groups": 3})
			expectCalls(t, learner, c.scoring+", update on 2, update on 4")
		})
	}
}

func TestASilentStepLeavesTheLearnerAloneAndInventsNoMetrics(t *testing.T) {
	loop, learner := loopOver(silentGroup(), silentGroup())
	loop.SkipSilentGroups = true
	loop.MiniBatches = 2
	loop.Objective.KL = 0.1
	loop.Correction = train.Correction{Level: "token", Cap: 2, Normalize: true, RejectBy: "k1", RejectAbove: 1}
	metrics := run(t, loop)
	expectCalls(t, learner, "")
	expectMetrics(t, metrics, train.Metrics{"updates": 0, "skipped_groups": 2, "silent_token_rate": 1, "reward": 1})
	for name := range strings.FieldsSeq("loss entropy kl gradient_norm clipped_rate gap/mean correction/capped skipped_updates") {
		if value, has := metrics[name]; has {
			t.Errorf("%s = %v, though nothing was trained", name, value)
		}
	}
}

func TestSilenceIsMeasuredThoughNothingIsSkipped(t *testing.T) {
	loop, _ := loopOver(silentGroup(), signalGroup())
	metrics := run(t, loop)
	expectMetrics(t, metrics, train.Metrics{"silent_token_rate": 3.0 / 5})
	if _, has := metrics["skipped_groups"]; has {
		t.Error("skipped_groups is logged, though the setting is off")
	}
}
