package main

import (
	"slices"
	"testing"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/train/recipe"
)

// runsWith has a run for each list of held-out scores, with an unscored step before each score.
func runsWith(bySeed ...[]float64) (runs []curves.Run) {
	for _, scores := range bySeed {
		var r curves.Run
		for _, score := range scores {
			r.Log = append(r.Log, map[string]float64{"reward": 1}, map[string]float64{heldOut: score})
		}
		runs = append(runs, r)
	}
	return runs
}

// The seeds differ by far more than the arms do, so only a comparison within each seed can tell the arms apart.
// The intervals are the mean difference ± 4.303 × 0.01 / √3, by Student's t with two degrees of freedom.
func TestAClaimIsJudgedWithinEachSeed(t *testing.T) {
	better := runsWith([]float64{0.14, 0.34}, []float64{0.45, 0.65}, []float64{0.76, 0.96})
	worse := runsWith([]float64{0.1, 0.3}, []float64{0.4, 0.6}, []float64{0.7, 0.9})
	mixed := runsWith([]float64{0.09, 0.29}, []float64{0.4, 0.6}, []float64{0.71, 0.91})
	falling := runsWith([]float64{0.5, 0.46, 0.9}, []float64{0.7, 0.68, 0.65}, []float64{0.2, 0.8, 0.74})
	for _, c := range []struct {
		measure       measure
		with, without []curves.Run
		want          []string
	}{
		{meanScore, better, worse, []string{"0.550", "0.500", "+0.050 (+0.025, +0.075)", "holds"}},
		{lastScore, worse, better, []string{"0.600", "0.650", "-0.050 (-0.075, -0.025)", "is reversed"}},
		{meanScore, mixed, worse, []string{"0.500", "0.500", "+0.000 (-0.025, +0.025)", "does not show"}},
		{worstFall, worse, falling, []string{"0.000", "0.050", "-0.050 (-0.075, -0.025)", "holds"}},
	} {
		if got := (claim{measure: c.measure}).judge(c.with, c.without)[3:7]; !slices.Equal(got, c.want) {
			t.Errorf("by the %s: got %q, want %q", c.measure.name, got, c.want)
		}
	}
}

// Runs are kept under their arm's name, so two arms of one name would silently share them.
func TestAnArmsNameDecidesItsSettingsAndAllOfThemExist(t *testing.T) {
	named := map[string][]string{}
	for _, c := range claims() {
		for _, a := range []arm{c.with, c.without} {
			settings := slices.Concat([]string{"recipe=" + a.recipe}, a.settings, a.writing)
			if earlier, isNamed := named[a.name]; isNamed && !slices.Equal(earlier, settings) {
				t.Errorf("%s is both %q and %q", a.name, earlier, settings)
			}
			named[a.name] = settings
			for _, setting := range slices.Concat(settings, writerSettings) {
				if _, err := recipe.ParseSet(setting); err != nil {
					t.Errorf("%s: %v", a.name, err)
				}
			}
		}
	}
}
