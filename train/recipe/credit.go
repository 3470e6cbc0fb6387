package recipe

import (
	"context"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// Credit says how rewards become advantages.
type Credit struct {
	// The [advantage estimator](estimators.md): `grpo`, `rloo`, `reinforce` or `ppo` (verl's `adv_estimator`). `ppo`
	// is GAE, and trains a critic.
	Estimator string `yaml:"estimator"`
	// If true, `grpo` divides advantages by the standard deviation of their group's rewards (verl's
	// `norm_adv_by_std_in_grpo`). The other estimators ignore it.
	Standardize bool `yaml:"standardize"`
	// GAE's discount γ for each sampled token, from 0 to 1. Only the `ppo` estimator uses it.
	Gamma float64 `yaml:"gamma"`
	// GAE's λ, from 0 to 1 (verl's `lam`). Only the `ppo` estimator uses it.
	Lambda float64 `yaml:"lambda"`
	// If true, the `ppo` estimator gives each step's advantages a mean of 0 and a variance of 1. The other estimators ignore it.
	Whiten bool `yaml:"whiten"`
}

const ppo = "ppo"

// estimator returns nil for an unknown name.
func (c Credit) estimator() credit.Estimator {
	return map[string]credit.Estimator{
		"grpo":      credit.GroupRelative(c.Standardize),
		"rloo":      credit.LeaveOneOut,
		"reinforce": credit.Reinforce,
		ppo:         credit.GAE(c.Gamma, c.Lambda, c.Whiten),
	}[c.Estimator]
}

// comparing is the estimator, except that GRPO and RLOO give no advantage to an attempt that is alone in its group.
func (c Credit) comparing() credit.Estimator {
	return func(groups [][]*credit.Trace) {
		c.estimator()(groups)
		for _, group := range groups {
			if len(group) == 1 && (c.Estimator == "grpo" || c.Estimator == "rloo") {
				clear(group[0].Advantages)
			}
		}
	}
}

// Recipe trains on what collect returns, by the estimator (GRPO, PPO and so on) and the loss that the settings choose.
func (b Builder) Recipe(collect func(ctx context.Context, step int) ([]rollout.Group, error)) train.Recipe {
	r := train.Recipe{Collect: collect, Credit: b.Settings.Credit.estimator(), Objective: b.Settings.objective()}
	if b.Settings.Samples > 1 { // of which all but one may be left out
		r.Credit = b.Settings.Credit.comparing()
	}
	if b.Settings.Credit.Estimator == ppo {
		r.Valuation = &b.Settings.Critic
	}
	if b.Settings.Loss.KLIn == "reward" || b.Settings.Loss.KLIn == "auto" && b.Settings.Credit.Estimator == ppo {
		r.RewardKL = r.Objective.KL
		r.Objective.KL = 0
	}
	return r
}

func (s Settings) objective() lm.Objective {
	l := s.Loss
	return lm.Objective{
		Temperature: s.Temperature, ClipLow: l.ClipLow, ClipHigh: l.ClipHigh, ClipNegative: l.ClipNegative, DualClip: l.DualClip,
		Entropy: l.Entropy, KL: l.KL, KLEstimator: l.KLEstimator, Kind: l.Kind, RatioCap: l.RatioCap, MaxShift: l.MaxShift,
	}
}
