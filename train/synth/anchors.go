package synth

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// NotHard is why a question with gold documents is no anchor.
const NotHard Reason = "not_an_anchor"

// Anchors finds the questions that the policy does worst on, by the mean of its F1 less the
// variance, hardest first. With no samples, it takes questions at random.
func (p Pipeline) Anchors(ctx context.Context, tasks []*rollout.Task, policy Policy) (Yield[*rollout.Task], error) {
	type scored struct {
		*rollout.Task
		score float64
		lot   lm.Seed // settles a tie. Ids would not do, since MuSiQue's start with the number of hops
	}
	all, err := follow(ctx, p, tasks, []string{"questions", "with_gold_documents"}, func(ctx context.Context, t *trail[scored]) error {
		t.pass("questions")
		if len(t.Gold) == 0 {
			t.drop(NoEvidence, nil, "")
			return nil
		}
		t.pass("with_gold_documents")
		score, err := p.ease(ctx, t.Task, policy)
		t.kept = []scored{{t.Task, score, p.Seed.Derive("tie", t.Text)}}
		return err
	})
	slices.SortStableFunc(all.Kept, func(a, b scored) int { return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.lot, b.lot)) })
	count := min(int(math.Ceil(p.Questions.AnchorShare*float64(len(all.Kept))-1e-9)), p.Questions.MaxAnchors)
	y := Yield[*rollout.Task]{Dropped: all.Dropped, Stages: append(all.Stages, Stage{"anchors", count})}
	for i, s := range all.Kept {
		if i < count {
			y.Kept = append(y.Kept, s.Task)
		} else {
			y.Dropped = append(y.Dropped, Drop{ID: s.ID, Question: s.Text, Reason: NotHard, Item: map[string]float64{"score": s.score}})
		}
	}
	return y, err
}

func (p Pipeline) ease(ctx context.Context, task *rollout.Task, policy Policy) (float64, error) {
	n := p.Questions.Samples
	if n == 0 {
		return float64(p.Seed.Derive("anchor", task.Text)) / math.MaxUint64, nil
	}
	scores, err := playCached(ctx, p, policy, task, "anchor", n, func(a rollout.Attempt) float64 { return reward.Score(a, p.Match.F1) })
	var sum, squares float64
	for _, score := range scores {
		sum += score
		squares += score * score
	}
	mean := sum / float64(n)
	return mean - (squares/float64(n) - mean*mean), err
}
