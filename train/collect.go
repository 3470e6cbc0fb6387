package train

import (
	"context"
	"time"
)

// A collection is a step whose episodes are being played.
type collection struct {
	Step
	done chan struct{}
	err  error
}

// startCollecting publishes the policy, which will be so many steps old when the episodes are trained on.
func (l *Loop) startCollecting(ctx context.Context, number, lag int) *collection {
	rate := l.rateAt(number, l.LearningRate, l.WarmUp)
	metrics := Metrics{"step": float64(number), "updates": 0, "learning_rate": rate}
	if l.Lags {
		metrics["sampler/lag"] = float64(lag)
	}
	c := &collection{Step: Step{Number: number, LearningRate: rate, Metrics: metrics}, done: make(chan struct{})}
	start := time.Now()
	if l.Publish != nil {
		c.err = l.Publish(ctx)
	}
	finish := func() {
		defer close(c.done)
		if c.err == nil {
			c.err = l.collect(ctx, &c.Step)
		}
		metrics["seconds/collect"] = time.Since(start).Seconds()
	}
	if lag == 0 {
		finish()
	} else {
		go finish()
	}
	return c
}

func (l *Loop) collect(ctx context.Context, step *Step) (err error) {
	if step.Groups, err = l.Collect(ctx, step.Number); err != nil {
		return err
	}
	if l.Credit != nil {
		step.Metrics.describeEpisodes(step.Groups, l.Match)
	}
	// A recipe reports on what it last collected, which by the end of this step would be the next.
	if l.Lags && l.Report != nil {
		l.Report(step)
	}
	return nil
}

func (c *collection) wait() error {
	<-c.done
	return c.err
}
