package credit_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/forage/forage/train/credit"
)

// PyTorch's rows are padded and hold observations, with junk in those places. A trace has neither.
func TestEstimatorsMatchPyTorch(t *testing.T) {
	var fixture struct {
		Masks           []string
		Groups          []int
		Rewards, Values [][]float64
		Cases           map[string]struct{ Advantages, Returns [][]float64 }
	}
	text, err := os.ReadFile("testdata/advantages.json")
	if err == nil {
		err = json.Unmarshal(text, &fixture)
	}
	if err != nil {
		t.Fatal(err)
	}
	sampled := func(rows [][]float64, i int) (kept []float64) {
		for j, value := range rows[i] {
			if fixture.Masks[i][j] == '1' {
				kept = append(kept, value)
			}
		}
		return kept
	}
	for name, estimate := range map[string]credit.Estimator{
		"gae 1 1": credit.GAE(1, 1, false), "whitened gae 1 1": credit.GAE(1, 1, true),
		"gae 0.9 0.8": credit.GAE(0.9, 0.8, false), "whitened gae 0.9 0.8": credit.GAE(0.9, 0.8, true),
		"rloo": credit.LeaveOneOut, "reinforce": credit.Reinforce,
	} {
		groups := make([][]*credit.Trace, slices.Max(fixture.Groups)+1)
		for i, group := range fixture.Groups {
			groups[group] = append(groups[group], &credit.Trace{Rewards: sampled(fixture.Rewards, i), Values: sampled(fixture.Values, i)})
		}
		estimate(groups)
		worst := 0.0
		for i, trace := range slices.Concat(groups...) {
			got, want := slices.Concat(trace.Advantages, trace.Returns), sampled(fixture.Cases[name].Advantages, i)
			if returns := fixture.Cases[name].Returns; returns != nil {
				want = append(want, sampled(returns, i)...)
			}
			if !slices.EqualFunc(got, want, func(a, b float64) bool {
				worst = max(worst, math.Abs(a-b))
				return math.Abs(a-b) <= 1e-10
			}) {
				t.Errorf("%s, trace %d: advantages and returns are %v, want %v", name, i, got, want)
			}
		}
		t.Logf("%s: largest difference %.2g", name, worst)
	}
}
