package train

import (
	"context"

	"github.com/forage/forage/model/lm"
)

// Valuation says how a critic is trained.
type Valuation struct {
	LearningRate float64 `yaml:"learning_rate"` // the critic's other optimiser settings are the policy's
	WarmUp       float64 `yaml:"warm_up"`       // the share of `steps` over which its rate rises
	HeadStart    int     `yaml:"head_start"`    // the first steps, in which only the critic is updated
	Clip         float64 `yaml:"clip"`          // how far a value may move from the old one
}

func (l *Loop) value(ctx context.Context, examples []*example) error {
	values, err := l.Critic.Values(ctx, sequencesOf(examples))
	for i, row := range values {
		for j, value := range row {
			examples[i].Targets[j].OldValue = value
			examples[i].trace.Values = append(examples[i].trace.Values, float64(value))
		}
	}
	return err
}

func (l *Loop) updateCritic(ctx context.Context, step *Step, batches []miniBatch) error {
	m, metrics := means{}, step.Metrics
	var examples []*example
	for _, b := range batches {
		examples = append(examples, b.all...)
		var u lm.ValueUpdate
		batch := sequencesOf(b.all)
		isApplied, err := l.apply(ctx, step, batch, func(ctx context.Context) (err error) {
			u, err = l.Critic.UpdateValues(ctx, batch, l.Valuation.Clip, l.ramp(step.Number, l.Valuation.WarmUp)*l.Valuation.LearningRate)
			return err
		})
		if err != nil {
			return err
		} else if !isApplied {
			continue
		}
		m.of("critic/loss").add(u.Loss)
		m.of("critic/clipped_rate").add(u.Clipped)
		m.of("critic/gradient_norm").add(u.GradientNorm)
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
		metrics["critic/explained_variance"] = 1 - misses.variance()/returns.variance()
	}
	m.writeTo(metrics)
	return nil
}
