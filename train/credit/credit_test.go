package credit_test

import (
	"math"
	"slices"
	"testing"

	"github.com/forage/forage/train/credit"
)

func TestGroupRelative(t *testing.T) {
	for _, c := range []struct {
		name         string
		standardize  bool
		totals, want []float64
		tolerance    float64
	}{
		{"one of five is right", true, []float64{1, 0, 0, 0, 0}, []float64{1.788850, -0.447213, -0.447213, -0.447213, -0.447213}, 5e-7},
		{"a deviation as small as the guard", true, []float64{-1e-6, 0, 1e-6}, []float64{-0.5, 0, 0.5}, 1e-9},
		{"a group of one keeps its reward", true, []float64{0.7}, []float64{0.7}, 1e-6},
		{"equal rewards that do not sum exactly", true, []float64{0.1, 0.1, 0.1}, []float64{0, 0, 0}, 0},
		{"no division", false, []float64{1, 0, 0, 0, 0}, []float64{0.8, -0.2, -0.2, -0.2, -0.2}, 1e-12},
		{"no division, in a group of one", false, []float64{0.7}, []float64{0.7}, 0},
	} {
		var group []*credit.Trace
		for _, total := range c.totals {
			group = append(group, &credit.Trace{Rewards: []float64{total / 2, 0, total / 2}})
		}
		neighbours := []*credit.Trace{{Rewards: []float64{100}}, {Rewards: []float64{50}}}
		credit.GroupRelative(c.standardize)([][]*credit.Trace{neighbours, group})

		for i, trace := range group {
			near := func(a, b float64) bool { return math.Abs(a-b) <= c.tolerance }
			if want := slices.Repeat(c.want[i:i+1], 3); !slices.EqualFunc(trace.Advantages, want, near) {
				t.Errorf("%s: trace %d has advantages %v, want %v", c.name, i, trace.Advantages, want)
			}
		}
	}
}
