package spread

import (
	"math"
	"testing"
)

// The values are scipy.stats.t.ppf(0.975, freedom).
func TestQuantilesAreSciPys(t *testing.T) {
	for freedom, want := range map[float64]float64{
		1: 12.706204736, 2: 4.302652730, 4: 2.776445105, 29: 2.045229642, 479: 1.964928859, 1e5: 1.959987708,
	} {
		if got := quantile(freedom); !(math.Abs(got-want) < 1e-8) {
			t.Errorf("with %v degrees of freedom: got %v, want %v", freedom, got, want)
		}
	}
}

// The margins are from the mean squares of statsmodels' anova_lm and SciPy's t.
func TestEstimatesAreThoseOfAnAnalysisOfVariance(t *testing.T) {
	a := Scores{{1, 1, 0, 0, 0, 0, 0, 0}, {1, 1, 1, 0, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0, 0, 0}}
	b := Scores{{1, 1, 1, 1, 1, 0, 0, 0}, {1, 1, 1, 1, 0, 1, 0, 0}, {1, 1, 1, 1, 1, 1, 1, 0}}
	for name, c := range map[string]struct{ got, want Estimate }{
		"a mean":         {Mean(b), Estimate{Mean: 17.0 / 24, Margin: 0.446415067, HasMargin: true}},
		"as many seeds":  {Difference(a, b), Estimate{Mean: 11.0 / 24, Margin: 0.516318921, HasMargin: true}},
		"fewer seeds":    {Difference(a, b[1:]), Estimate{Mean: 0.5, Margin: 1.633696403, HasMargin: true}},
		"one seed":       {Mean(Scores{{0, 1}}), Estimate{Mean: 0.5, Margin: 12.706204736 / 2, HasMargin: true, LacksSeeds: true}},
		"one question":   {Mean(Scores{{0}, {1}}), Estimate{Mean: 0.5, Margin: 12.706204736 / 2, HasMargin: true, LacksQuestions: true}},
		"one score each": {Difference(Scores{{0}}, Scores{{1}}), Estimate{Mean: 1, LacksSeeds: true, LacksQuestions: true}},
		"no variance":    {Difference(Scores{{0, 0}, {0, 0}, {0, 0}}, Scores{{1, 1}, {1, 1}, {1, 1}}), Estimate{Mean: 1, HasMargin: true}},
	} {
		isClose := math.Abs(c.got.Mean-c.want.Mean) < 1e-8 && math.Abs(c.got.Margin-c.want.Margin) < 1e-8
		flags := c.got
		flags.Mean, flags.Margin = c.want.Mean, c.want.Margin
		if !isClose || flags != c.want {
			t.Errorf("%s: got %+v, want %+v", name, c.got, c.want)
		}
	}
}
