package train

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Correction says how importance weights make up for the sampler and the trainer computing slightly different
// probabilities. With x = log π_trainer − log π_sampler, a token's surrogate is multiplied
// by min(eˣ, Cap). At the level of a sequence, x is summed over its tokens.
type Correction struct {
	// The level of the policy loss's importance weights: `token`, `sequence`, or `off` for none (verl's `rollout_is`). The weight is the
	// trainer's probability over the sampler's, and makes up for any mismatch between the two.
	Level string `yaml:"level"`
	// The largest importance weight, to which larger ones are truncated (verl's `rollout_is_threshold`). It must be above 0.
	Cap float64 `yaml:"cap"`
	// If true, importance weights are divided by their mean over the step (verl's `rollout_is_batch_normalize`).
	Normalize bool `yaml:"normalize"`
	// Leaves a token or a sequence out of the loss if the mismatch between trainer and sampler, as `loss.correction.reject_by` measures it,
	// is above this. It needs a `loss.correction.level` of `token` or `sequence`. 0 turns it off.
	RejectAbove float64 `yaml:"reject_above"`
	// The measure of mismatch that `loss.correction.reject_above` limits. With x as the trainer's log-probability minus the sampler's, `k1`
	// is the absolute value of x, `k2` is x²/2, and `k3` is eˣ − x − 1.
	RejectBy string `yaml:"reject_by"`
}

var gapMeasures = map[string]func(x float64) float64{
	"k1": math.Abs,
	"k2": func(x float64) float64 { return x * x / 2 },
	"k3": func(x float64) float64 { return math.Exp(x) - x - 1 },
}

func (c Correction) isOn() bool { return c.Level == "token" || c.Level == "sequence" }

// Validate names the first field that is wrong, by its key.
func (c Correction) Validate() error {
	switch {
	case !slices.Contains([]string{"off", "token", "sequence"}, c.Level):
		return fmt.Errorf("level is %q, and must be off, token or sequence", c.Level)
	case c.Cap <= 0:
		return errors.New("cap must be positive")
	case gapMeasures[c.RejectBy] == nil && (c.RejectBy != "" || c.RejectAbove != 0):
		return fmt.Errorf("reject_by is %q, and must be k1, k2 or k3", c.RejectBy)
	case c.RejectAbove != 0 && !c.isOn():
		return errors.New("reject_above needs a level to reject at: set loss.correction.level to token or sequence")
	}
	return nil
}

// apply scales advantages, which is the same as scaling the surrogate and leaves the
// entropy and KL terms alone.
func (c Correction) apply(examples []*example, metrics Metrics) {
	if !c.isOn() || len(examples) == 0 {
		return
	}
	var weight, capped, rejected mean
	for _, e := range examples {
		span := 1
		if c.Level == "sequence" {
			span = len(e.Targets)
		}
		for start := 0; start < len(e.Targets); start += span {
			x := 0.0
			for i := start; i < start+span; i++ {
				gap, _ := e.gap(i)
				x += gap
			}
			x = min(max(x, -20), 20)
			w := min(math.Exp(x), c.Cap)
			reject := c.RejectAbove > 0 && gapMeasures[c.RejectBy](x) > c.RejectAbove
			for i := start; i < start+span; i++ {
				e.Targets[i].Advantage *= float32(w)
				e.rejected[i] = reject
			}
			weight.add(w)
			capped.count(w == c.Cap)
			rejected.count(reject)
		}
	}
	for _, e := range examples {
		for i := 0; c.Normalize && i < len(e.Targets); i++ {
			e.Targets[i].Advantage /= float32(weight.value())
		}
	}
	metrics["correction/capped"] = capped.value()
	metrics["correction/rejected"] = rejected.value()
}
