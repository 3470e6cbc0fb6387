package recipe

import (
	"context"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// Credit says how rewards become advantages.
type Credit struct {
	Estimator   string  `yaml:"estimator"`   // or `rloo`, `reinforce`, `ppo`
	Standardize bool    `yaml:"standardize"` // `grpo`: divide advantages by the group's standard deviation
	Gamma       float64 `yaml:"gamma"`       // `ppo`: the discount, a sampled token
	Lambda      float64 `yaml:"lambda"`      // `ppo`: GAE's λ
	Whiten      bool    `yaml:"whiten"`      // `ppo`: give a step's advantages mean 0 and variance 1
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

// comparing is the estimator, but one that compares gives nothing to a trace with no others to be compared with.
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

// reinforcing trains on what collect returns, by the estimator and the loss that the settings choose.
func (s Settings) reinforcing(collect func(ctx context.Context, step int) ([]rollout.Group, error)) train.Recipe {
	r := train.Recipe{Collect: collect, Credit: s.Credit.estimator(), Objective: s.objective()}
	if s.Samples > 1 { // of which all but one may be left out
		r.Credit = s.Credit.comparing()
	}
	if s.Credit.Estimator == ppo {
		r.Valuation = &s.Critic
	}
	if s.Loss.KLIn == "reward" || s.Loss.KLIn == "auto" && s.Credit.Estimator == ppo {
		r.RewardKL, r.Objective.KL = r.Objective.KL, 0
	}
	return r
}
