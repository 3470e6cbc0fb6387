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

func (m *mean) add(value float64) {
	m.sum += value
	m.n++
}

func (m *mean) count(happened bool) {
	m.n++
	if happened {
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

func (metrics Metrics) describeEpisodes(groups []rollout.Group, match reward.Match) {
	m := means{}
	for _, a := range slices.Concat(groups...) {
		of := m.of
		if a.Role == rollout.Proposer {
			of = func(name string) *mean { return m.of("proposer/" + name) }
		}
		if a.Role != rollout.Trunk {
			describeActions(a, of)
		}
		if a.Role != rollout.Candidate && a.Last.End != rollout.SearchFailed {
			describeEpisode(a, match, of)
		}
	}
	m.writeTo(metrics)
}

// describeActions measures what is rewarded and trained.
func describeActions(a rollout.Attempt, of func(name string) *mean) {
	for _, turn := range a.Turns() {
		of("invalid_rate").count(turn.HasInvalidCall())
	}
	of("action_tokens").add(float64(a.SampledTokens()))
	of("excluded_rate").count(a.Excluded)
	if a.Failure != "" {
		return
	}
	for _, part := range a.Parts() {
		of("reward/" + part.Name).add(part.Value)
	}
	of("reward").add(a.Total())
	for name, value := range a.Metrics {
		of("hook/" + name).add(value)
	}
}

// describeEpisode measures a path from a prompt to its end.
func describeEpisode(a rollout.Attempt, match reward.Match, of func(name string) *mean) {
	isTruncated := a.Last.End == rollout.ContextFull
	for _, turn := range a.Turns() {
		isTruncated = isTruncated || turn.Action.Finish == lm.TokenLimit
		if turn.Hits != nil {
			of("trimmed_rate").count(turn.Trimmed)
		}
	}
	of("searches").add(float64(a.Searches()))
	of("truncated_rate").count(isTruncated)
	of("context_full_rate").count(a.Last.End == rollout.ContextFull)
	if a.Role == rollout.Proposer {
		return
	}
	exactMatch := reward.Score(a, match.ExactMatch)
	of("em").add(exactMatch)
	if exactMatch == 1 {
		for _, turn := range a.Turns() {
			for _, logProb := range turn.Action.LogProbs {
				of("logprob/correct").add(float64(logProb))
			}
		}
	}
	if a.Task.Set != "" {
		of("em/" + a.Task.Set).add(exactMatch)
	}
	of("format_rate").count(reward.WellFormed(a))
	if len(a.Task.Gold) > 0 {
		of("recall").add(reward.Recall(a))
	}
}

// describeGroups counts the groups that hold no comparison.
func (metrics Metrics) describeGroups(examples [][]*example) {
	m := means{}
	for _, group := range examples {
		m.of("zero_variance_groups").count(earnTheSame(group))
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
	if len(examples) > 0 {
		metrics["advantage/variance"] = all.variance()
		metrics["advantage/nonzero_rate"] = nonzero.value()
	}
}

// countSignal counts the groups that teach something. Where all rewards are equal, a critic's
// noise or the lack of a baseline still gives advantages, but they favour nothing.
func countSignal(groups [][]*example, rewardsDiffer bool) (count int) {
	teaches := func(e *example) bool {
		hasAdvantage := slices.ContainsFunc(e.trace.Advantages, func(a float64) bool { return a != 0 })
		return hasAdvantage && (rewardsDiffer || e.attempt.HasOwnAdvantages())
	}
	for _, group := range groups {
		if slices.ContainsFunc(group, teaches) {
			count++
		}
	}
	return count
}

// describeSilence measures the groups whose advantages are all zero, whether or not they are skipped.
func (s *Step) describeSilence(groups [][]*example, areSkipped bool) {
	var silentGroups int
	var silentTokens, tokens float64
	for _, group := range groups {
		size := 0.0
		for _, e := range group {
			size += float64(len(e.Targets))
		}
		tokens += size
		if isSilent(group) {
			silentGroups++
			silentTokens += size
		}
	}
	if tokens > 0 {
		s.Metrics["silent_token_rate"] = silentTokens / tokens
	}
	if areSkipped {
		s.SkippedGroups = silentGroups
		s.Metrics["skipped_groups"] = float64(silentGroups)
	}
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
func (metrics Metrics) describeGap(gaps []float64) {
	var gap mean
	for i := range gaps {
		gaps[i] = math.Abs(gaps[i])
		gap.add(gaps[i])
	}
	if len(gaps) == 0 {
		return
	}
	slices.Sort(gaps)
	metrics["gap/mean"] = gap.value()
	metrics["gap/p95"] = gaps[len(gaps)*95/100]
	metrics["gap/max"] = gaps[len(gaps)-1]
}
