package train

import (
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// Metrics holds a step's measurements by name. One that does not apply is absent.
// docs/training.md lists them.
type Metrics map[string]float64

type mean struct{ sum, n float64 }

func (m *mean) add(value float64) { m.sum, m.n = m.sum+value, m.n+1 }

func (m *mean) count(happened bool) {
	if m.n++; happened {
		m.sum++
	}
}

func (m *mean) value() float64 { return m.sum / max(m.n, 1) }

type spread struct{ values, squares mean }

func (s *spread) add(value float64) {
	s.values.add(value)
	s.squares.add(value * value)
}

func (s *spread) variance() float64 {
	return max(0, s.squares.value()-s.values.value()*s.values.value())
}

// means averages whatever is measured under each name.
type means map[string]*mean

func (m means) of(name string) *mean {
	if m[name] == nil {
		m[name] = &mean{}
	}
	return m[name]
}

func (m means) writeTo(metrics Metrics) {
	for name, mean := range m {
		metrics[name] = mean.value()
	}
}

func (metrics Metrics) describeEpisodes(groups []rollout.Group) {
	m := means{}
	for _, a := range slices.Concat(groups...) {
		total, tokens, isTruncated := a.Outcome(), 0, a.Last.End == rollout.ContextFull
		for _, turn := range a.Turns() {
			total, tokens = total+turn.Reward, tokens+len(turn.Action.Tokens)
			isTruncated = isTruncated || turn.Action.Finish == lm.TokenLimit
			m.of("invalid_rate").count(turn.Call.Tool == rollout.Invalid)
			if turn.Hits != nil {
				m.of("trimmed_rate").count(turn.Trimmed)
			}
		}
		for _, part := range a.Parts() {
			m.of("reward/" + part.Name).add(part.Value)
		}
		m.of("reward").add(total)
		m.of("em").add(reward.Score(a, reward.ExactMatch))
		if len(a.Task.Gold) > 0 {
			m.of("recall").add(reward.Recall(a))
		}
		m.of("searches").add(float64(a.Searches()))
		m.of("action_tokens").add(float64(tokens))
		m.of("format_rate").count(reward.WellFormed(a))
		m.of("truncated_rate").count(isTruncated)
		m.of("context_full_rate").count(a.Last.End == rollout.ContextFull)
		m.of("excluded_rate").count(a.Excluded)
	}
	m.writeTo(metrics)
}

// describeGroups counts the groups that hold no comparison.
func (metrics Metrics) describeGroups(examples [][]*example) {
	m := means{}
	for _, group := range examples {
		m.of("zero_variance_groups").count(!slices.ContainsFunc(group, func(e *example) bool { return e.trace.Total() != group[0].trace.Total() }))
	}
	m.writeTo(metrics)
}

// describeAdvantages measures the signal that reaches the update.
func (metrics Metrics) describeAdvantages(examples []*example) {
	var all spread
	var nonzero mean
	for _, e := range examples {
		for _, advantage := range e.trace.Advantages {
			all.add(advantage)
			nonzero.count(advantage != 0)
		}
	}
	metrics["advantage/variance"], metrics["advantage/nonzero_rate"] = all.variance(), nonzero.value()
}

func (metrics Metrics) describeUpdates(updates []lm.Update, o lm.Objective) {
	m := means{}
	metrics["updates"] = float64(len(updates))
	for _, u := range updates {
		m.of("loss").add(u.Loss)
		m.of("entropy").add(u.Entropy)
		m.of("gradient_norm").add(u.GradientNorm)
		if o.KL != 0 {
			m.of("kl").add(u.KL)
		}
		if !o.Likelihood {
			m.of("clipped_rate").add(u.Clipped)
		}
		metrics["trained_tokens"] += float64(u.Tokens)
	}
	m.writeTo(metrics)
}

// describeGap measures how far the sampler's log-probabilities are from the trainer's.
func (metrics Metrics) describeGap(examples []*example) {
	var gaps []float64
	var gap mean
	for _, e := range examples {
		for i, t := range e.Targets {
			gaps = append(gaps, math.Abs(float64(t.OldLogProb-e.sampled[i])))
			gap.add(gaps[len(gaps)-1])
		}
	}
	if slices.Sort(gaps); len(gaps) > 0 {
		metrics["gap/mean"], metrics["gap/p95"], metrics["gap/max"] = gap.value(), gaps[len(gaps)*95/100], gaps[len(gaps)-1]
	}
}
