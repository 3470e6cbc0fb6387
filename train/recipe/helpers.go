package recipe

import (
	"context"
	"errors"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// Helpers are the frozen models that a recipe asks. Like the sampler, they can be set after the loop is built.
type Helpers struct {
	Chat  *chat.Client // the simulator, or the model behind the judge
	Judge judge.Judge
	// Reward adds terms of the user's own to a group that has its built-in ones.
	Reward func(ctx context.Context, step int, group rollout.Group) error
}

// Needs says what a run must be given.
type Needs struct{ Questions, Corpus, Judge, Chat, Reference, Critic bool }

// Needs follows from the recipe and the reward.
func (s Settings) Needs() Needs {
	if s.Recipe == Supervised {
		return Needs{Reference: s.Loss.KL != 0}
	}
	n := Needs{Questions: s.Recipe != SearchMaster, Corpus: s.Recipe != ZeroSearch, Reference: s.Loss.KL != 0, Critic: s.Credit.Estimator == ppo}
	n.Judge = s.Recipe == SearchMaster || s.Reward.Judge.asks()
	n.Chat = s.Recipe == ZeroSearch || n.Judge && s.Judge.Kind == judge.Chat
	return n
}

// attend makes a recipe check its helpers before each step, and report their work after it.
func (h *Helpers) attend(r train.Recipe, needs Needs) train.Recipe {
	collect, report := r.Collect, r.Report
	var before chat.Usage
	r.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
		if needs.Judge && h.Judge == nil || needs.Chat && h.Chat == nil {
			return nil, errors.New("these settings need a judge or a simulator: give one to Loop")
		}
		if h.Chat != nil {
			before = h.Chat.Usage()
		}
		return collect(ctx, step)
	}
	r.Report = func(step *train.Step) {
		if report != nil {
			report(step)
		}
		if h.Chat == nil {
			return
		}
		now, m := h.Chat.Usage(), step.Metrics
		m["chat/requests"], m["chat/failed"], m["chat/unreadable"] = float64(now.Asked-before.Asked), float64(now.Failed-before.Failed), float64(now.Unreadable-before.Unreadable)
		m["chat/prompt_tokens"], m["chat/reply_tokens"] = float64(now.PromptTokens-before.PromptTokens), float64(now.ReplyTokens-before.ReplyTokens)
	}
	return r
}

func (b builder) addOwnReward(ctx context.Context, step int, group rollout.Group) error {
	switch {
	case b.helpers.Reward != nil:
		err := b.helpers.Reward(ctx, step, group)
		if b.Reward.Shuffle && slices.ContainsFunc(group, func(a rollout.Attempt) bool { return a.TurnAdvantages != nil }) {
			return errors.New("reward.shuffle cannot deal out a hook's turn_advantages, and so would be no control")
		}
		return err
	case b.Reward.HasHook():
		return errors.New("these settings name a reward hook: give it to Loop")
	}
	return nil
}

// excuse leaves an attempt out if a helper gave it no verdict, and returns any other error.
func excuse(a *rollout.Attempt, err error) error {
	if errors.Is(err, lm.ErrNoReply) {
		a.Fail(err)
		return nil
	}
	return err
}
