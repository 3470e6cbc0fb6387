package run

import (
	"slices"
	"testing"
)

func TestSkippingIsSuggestedOnceAndByTokens(t *testing.T) {
	steps := func(n int, rate, tokens float64) []map[string]float64 {
		return slices.Repeat([]map[string]float64{{"silent_token_rate": rate, "trained_tokens": tokens}}, n)
	}
	skipping := []map[string]float64{{"silent_token_rate": 0.9, "trained_tokens": 10, "skipped_groups": 9}}
	for name, c := range map[string]struct {
		log  []map[string]float64
		want []int
	}{
		"much silence":          {steps(9, 0.5, 10), []int{5}},
		"little silence":        {steps(9, 0.2, 10), nil},
		"short silent steps":    {slices.Concat(steps(1, 0, 1000), steps(8, 1, 10)), nil},
		"silence that grows":    {slices.Concat(steps(6, 0, 10), steps(6, 1, 10)), []int{9}},
		"a critic's head start": {slices.Concat(steps(2, 1, 0), steps(6, 1, 10)), []int{7}},
		"already skipping":      {slices.Repeat(skipping, 9), nil},
	} {
		var hint silenceHint
		var got []int
		for i, metrics := range c.log {
			if hint.watch(metrics) != "" {
				got = append(got, i+1)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: suggested at steps %v, want %v", name, got, c.want)
		}
	}
}
