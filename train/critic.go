package train

import (
	"context"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
)

// Valuation says how a critic is trained.
type Valuation struct {
	// The learning rate of the critic, which only `credit.estimator=ppo` trains (verl's `critic.optim.lr`). Apart from this rate and its
	// warm-up, the critic uses the policy's `optimizer` settings.
	LearningRate float64 `yaml:"learning_rate"`
	// The share of `steps`, from 0 to 1, over which the critic's learning rate rises linearly (verl's
	// `critic.optim.lr_warmup_steps_ratio`).
	WarmUp float64 `yaml:"warm_up"`
	// Steps at the start of the run in which only the critic is updated, and not the policy (verl's `critic_warmup`).
	HeadStart int `yaml:"head_start"`
	// How far the critic's value may move from its old one before the value loss is clipped (verl's `cliprange_value`). It must be above 0.
	Clip float64 `yaml:"clip"`
}

func (l *Loop) value(ctx context.Context, examples []*example) error {
	values, err := l.Critic.Values(ctx, sequencesOf(examples))
	if err != nil {
		return err
	}
	for i, row := range byExample(examples, values) {
		for j, value := range row {
			examples[i].Targets[j].OldValue = value
			examples[i].trace.Values = append(examples[i].trace.Values, float64(value))
		}
	}
	return nil
}

func (l *Loop) updateCritic(ctx context.Context, step *Step, batches []miniBatch) error {
	m := means{}
	rate := l.rateAt(step.Number, l.Valuation.LearningRate, l.Valuation.WarmUp)
	remaining := batches
	updating := progress.Start("Updating the critic", max(l.Epochs, 1)*len(batches), "mini-batches")
	defer updating.End()
	for range max(l.Epochs, 1) {
		var applied []miniBatch
		for _, b := range remaining {
			var u lm.ValueUpdate
			batch := sequencesOf(b.all)
			isApplied, err := l.apply(ctx, step, batch, func(ctx context.Context) (err error) {
				u, err = l.Critic.UpdateValues(ctx, batch, l.Valuation.Clip, rate)
				return err
			})
			updating.Done()
			if err != nil {
				return err
			} else if !isApplied {
				continue
			}
			applied = append(applied, b)
			m.of("critic/loss").add(u.Loss)
			m.of("critic/clipped_rate").add(u.Clipped)
			m.of("critic/gradient_norm").add(u.GradientNorm)
		}
		remaining = applied // one that was not finite is not tried again
	}
	var examples []*example
	for _, b := range batches {
		examples = append(examples, b.all...)
	}
	var returns, misses spread
	for _, e := range examples {
		for _, t := range e.Targets {
			m.of("critic/value").add(float64(t.OldValue))
			returns.add(float64(t.Return))
			misses.add(float64(t.Return - t.OldValue))
		}
	}
	if returns.variance() > 1e-12 {
		step.Metrics["critic/explained_variance"] = 1 - misses.variance()/returns.variance()
	}
	m.writeTo(step.Metrics)
	return nil
}
