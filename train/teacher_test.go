package train_test

import (
	"context"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// teacher likes the token a more than the policy does, by 0.5, and b less, by 2.
func teacher(weight float64) *train.Teacher {
	model := &scripted.Learner{Gap: map[int32]float32{'a': 0.5, 'b': -2, '_': 9}}
	return &train.Teacher{Weight: weight, Score: func(ctx context.Context, batch []lm.Sequence, temperature float64) ([][]float32, error) {
		return model.Score(ctx, batch, lm.Policy, temperature)
	}}
}

func TestATeacherAddsToTheAdvantagesOfSampledTokens(t *testing.T) {
	loop, learner := loopOver(rollout.Group{attempt(1, "a", "_", "b"), attempt(0, "c")})
	loop.Teacher, loop.TrainObservations = teacher(0.5), true
	learner.Gap = map[int32]float32{'c': -1}
	metrics := run(t, loop)
	expect(t, "advantages", column(learner.Updates, advantage), 0.5+0.25, 0.5, 0.5-1, -0.5+0.5)
	expectMetrics(t, metrics, train.Metrics{"teacher/kl": (-0.5 + 2 - 1) / 3.0})
}

func TestATeacherAloneIsASignal(t *testing.T) {
	loop, learner := loopOver(rollout.Group{attempt(0, "a"), attempt(0, "b")}, rollout.Group{attempt(0, "c"), attempt(0, "c")})
	loop.Teacher, loop.SkipSilentGroups = teacher(1), true
	expectMetrics(t, run(t, loop), train.Metrics{"signal_groups": 1, "skipped_groups": 1})
	expect(t, "advantages", column(learner.Updates, advantage), 0.5, -2)
}

func TestAnAttemptsOwnAdvantagesReachItsTokens(t *testing.T) {
	own := attempt(0, "ab", "_", "c")
	own.TokenAdvantages, own.Metrics = [][]float64{{1, 2}, {3}}, map[string]float64{"depth": 4}
	loop, learner := loopOver(rollout.Group{own, attempt(0, "d")})
	loop.TrainObservations = true
	expectMetrics(t, run(t, loop), train.Metrics{"signal_groups": 1, "hook/depth": 4})
	expect(t, "advantages", column(learner.Updates, advantage), 1, 2, 0, 3, 0)
}
