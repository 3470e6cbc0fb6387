package eval

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Result holds means over questions, each the mean of its samples. Intervals are 95%, by bootstrap.
type Result struct {
	N                 int        `json:"n"`
	EM                float64    `json:"em"`
	F1                float64    `json:"f1"`
	EMInterval        [2]float64 `json:"em_interval"`
	F1Interval        [2]float64 `json:"f1_interval"`
	Substring         float64    `json:"substring"` // the answer holds a gold one
	SubstringInterval [2]float64 `json:"substring_interval"`
	Searches          float64    `json:"searches"`
	FormatRate        float64    `json:"format_rate"`

	Recall   *float64 `json:"recall,omitempty"` // over the questions that have gold documents
	WithGold int      `json:"with_gold_documents"`
	Samples  int      `json:"samples"`
	// PassAt is the chance that one of k samples is exactly right, for the powers of two up to Samples, and for Samples.
	PassAt   map[int]float64  `json:"pass_at"`
	ByHops   map[int]Share    `json:"by_hops,omitempty"`   // of the questions whose hops are known
	BySource map[string]Share `json:"by_source,omitempty"` // where the tasks are of several sets

	Grades *Grades `json:"judged,omitempty"`

	Attempts []rollout.Attempt `json:"-"` // in the order of the tasks
}

// A Share is the result for some of the questions.
type Share struct {
	N      int      `json:"n"`
	EM     float64  `json:"em"`
	F1     float64  `json:"f1"`
	Recall *float64 `json:"recall,omitempty"`
}

// A scorer measures attempts under one rule for comparing answers.
type scorer struct{ match reward.Match }

func (s scorer) exactMatch(a rollout.Attempt) float64 { return reward.Score(a, s.match.ExactMatch) }
func (s scorer) f1(a rollout.Attempt) float64         { return reward.Score(a, s.match.F1) }
func (s scorer) substring(a rollout.Attempt) float64  { return reward.Score(a, s.match.SubstringMatch) }

func (s scorer) summarise(groups []rollout.Group) Result {
	all := s.shareOf(groups)
	r := Result{
		N:                 all.N,
		EM:                all.EM,
		F1:                all.F1,
		EMInterval:        interval(each(groups, s.exactMatch)),
		F1Interval:        interval(each(groups, s.f1)),
		Substring:         mean(each(groups, s.substring)),
		SubstringInterval: interval(each(groups, s.substring)),
		Searches:          mean(each(groups, func(a rollout.Attempt) float64 { return float64(a.Searches()) })),
		FormatRate:        mean(each(groups, wellFormed)),
		Recall:            all.Recall,
		WithGold:          len(withGold(groups)),
		Samples:           len(groups[0]),
		PassAt:            map[int]float64{},
		ByHops:            sharesBy(s, groups, (*rollout.Task).HopCount),
		BySource:          sharesBy(s, groups, func(t *rollout.Task) string { return t.Set }),
		Attempts:          slices.Concat(groups...),
	}
	for k := 1; k < 2*r.Samples; k *= 2 {
		r.PassAt[min(k, r.Samples)] = s.passAt(min(k, r.Samples), groups)
	}
	return r
}

// sharesBy leaves out the tasks whose key is zero.
func sharesBy[K comparable](s scorer, groups []rollout.Group, keyOf func(*rollout.Task) K) map[K]Share {
	parts, shares := map[K][]rollout.Group{}, map[K]Share{}
	for _, group := range groups {
		if key := keyOf(group[0].Task); key != *new(K) {
			parts[key] = append(parts[key], group)
		}
	}
	for key, part := range parts {
		shares[key] = s.shareOf(part)
	}
	return shares
}

func (s scorer) shareOf(groups []rollout.Group) Share {
	share := Share{N: len(groups), EM: mean(each(groups, s.exactMatch)), F1: mean(each(groups, s.f1))}
	if known := withGold(groups); len(known) > 0 {
		share.Recall = new(mean(each(known, reward.Recall)))
	}
	return share
}

func withGold(groups []rollout.Group) []rollout.Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g rollout.Group) bool { return len(g[0].Task.Gold) == 0 })
}

// passAt is the unbiased estimate: one less the chance that k samples, drawn from a group's without replacement, are all wrong.
func (s scorer) passAt(k int, groups []rollout.Group) float64 {
	chances := each(groups, s.exactMatch)
	for i, group := range groups {
		n, allWrong := float64(len(group)), 1.0
		wrong := math.Round(n * (1 - chances[i]))
		for drawn := range k {
			allWrong *= max(wrong-float64(drawn), 0) / (n - float64(drawn))
		}
		chances[i] = 1 - allWrong
	}
	return mean(chances)
}

// each returns every group's mean of a measure.
func each(groups []rollout.Group, measure func(rollout.Attempt) float64) []float64 {
	means := make([]float64, len(groups))
	for i, group := range groups {
		for _, a := range group {
			means[i] += measure(a)
		}
		means[i] /= float64(len(group))
	}
	return means
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func interval(values []float64) [2]float64 {
	const resamples = 2000
	random := rand.New(rand.NewPCG(1, 2))
	means := make([]float64, resamples)
	drawn := make([]float64, len(values))
	for i := range means {
		for j := range drawn {
			drawn[j] = values[random.IntN(len(values))]
		}
		means[i] = mean(drawn)
	}
	slices.Sort(means)
	return [2]float64{means[resamples*25/1000], means[resamples*975/1000-1]}
}
