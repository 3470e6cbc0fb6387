package train_test

import (
	"context"
	"slices"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// A letterCritic values the place of an a at 0.1, of a b at 0.2, and so on.
type letterCritic struct{ updates []scripted.Update }

func (*letterCritic) Values(_ context.Context, batch []lm.Sequence) (rows [][]float32, _ error) {
	for _, s := range batch {
		rows = append(rows, nil)
		for _, token := range scripted.Trained(s) {
			rows[len(rows)-1] = append(rows[len(rows)-1], float32(token-'a'+1)/10)
		}
	}
	return rows, nil
}

func (c *letterCritic) UpdateValues(_ context.Context, batch []lm.Sequence, _, learningRate float64) (lm.ValueUpdate, error) {
	c.updates = append(c.updates, scripted.Update{Batch: slices.Clone(batch), LearningRate: learningRate})
	return lm.ValueUpdate{}, nil
}

func withCritic(groups ...rollout.Group) (*train.Loop, *scripted.Learner, *letterCritic) {
	loop, learner := loopOver(groups...)
	critic := &letterCritic{}
	loop.Credit = credit.GAE(0.5, 0.5, false)
	loop.Valuation = &train.Valuation{LearningRate: 1}
	loop.Critic = critic
	return loop, learner, critic
}

func TestObservationsLeaveAdvantagesAndReturnsUnchanged(t *testing.T) {
	for _, observation := range []string{"", "xyzxyz"} {
		a := attempt(1, "ab", observation, "c")
		a.First.Earn(rollout.Part{Name: "gain", Value: 0.4})
		loop, learner, critic := withCritic(rollout.Group{a})
		metrics := run(t, loop)
		// δ = 0 + 0.1 − 0.1, 0.4 + 0.15 − 0.2 and 1 − 0.3; each advantage adds a quarter of the next.
		expect(t, "advantages", column(learner.Updates, advantage), 0.13125, 0.525, 0.7)
		expect(t, "returns", column(critic.updates, func(t lm.Target) float32 { return t.Return }), 0.23125, 0.725, 1)
		expect(t, "old values", column(critic.updates, func(t lm.Target) float32 { return t.OldValue }), 0.1, 0.2, 0.3)
		expect(t, "weights", column(critic.updates, weight), 1.0/3, 1.0/3, 1.0/3)
		expect(t, "metrics", []float64{metrics["reward"], metrics["reward/gain"], metrics["critic/value"]}, 1.4, 0.4, 0.2)
	}
}

func TestKLInTheRewardIsChargedToEachSampledToken(t *testing.T) {
	loop, learner, _ := withCritic(rollout.Group{attempt(1, "a", "xyz", "a")})
	loop.Credit = credit.GAE(1, 1, false)
	loop.RewardKL = 0.01
	metrics := run(t, loop)
	const logRatio = scripted.LogProb - scripted.ReferenceLogProb
	expect(t, "advantages", column(learner.Updates, advantage), 0.9-0.02*logRatio, 0.9-0.01*logRatio)
	expect(t, "metrics", []float64{metrics["kl"], metrics["reward"]}, logRatio, 1)
}

func TestTheCriticHasAHeadStartAndARateOfItsOwn(t *testing.T) {
	loop, learner, critic := withCritic(rollout.Group{attempt(1, "a")})
	loop.Steps = 4
	loop.Valuation.HeadStart = 3
	loop.Valuation.WarmUp = 0.5
	run(t, loop)
	var rates []float64
	for _, u := range critic.updates {
		rates = append(rates, u.LearningRate)
	}
	expect(t, "rates", rates, 0.5, 1, 1, 1)
	if len(learner.Updates) != 1 {
		t.Errorf("the policy was updated %d times", len(learner.Updates))
	}
}
