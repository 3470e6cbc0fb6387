package spread

import (
	"math"
	"math/rand/v2"
	"testing"
)

// A world makes answers that are right when a sum of normal effects is above 0, so that the true score is known exactly.
type world struct {
	name           string
	seed, question float64 // the effects' standard deviations, beside noise of 1
	questions      int
	calmer         float64 // the baseline's seeds vary by this share less
}

var worlds = []world{
	{"seeds vary most", 0.4, 0, 200, 0},
	{"one method's seeds vary most", 0.4, 0, 200, 1},
	{"both vary", 0.2, 2, 200, 0},
	{"questions vary most", 0, 5, 100, 0},
	{"neither varies", 0, 0, 100, 0},
}

// play returns a method's scores and its true score. Half of the questions' variance is shared with other methods.
func (w world) play(random *rand.Rand, seeds int, skill float64, shared []float64) (Scores, float64) {
	all := math.Sqrt(1 + square(w.seed) + square(w.question))
	ease := normals(random, w.questions)
	scores := make(Scores, seeds)
	for i := range scores {
		luck := skill*all + w.seed*random.NormFloat64()
		scores[i] = make([]float64, w.questions)
		for j := range scores[i] {
			if luck+w.question*(shared[j]+ease[j])/math.Sqrt2+random.NormFloat64() > 0 {
				scores[i][j] = 1
			}
		}
	}
	return scores, math.Erfc(-skill/math.Sqrt2) / 2
}

func normals(random *rand.Rand, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = random.NormFloat64()
	}
	return values
}

type tally struct{ trials, covered, margins, squaredErrors float64 }

func (t *tally) add(e Estimate, truth float64) {
	t.trials++
	t.margins += e.Margin
	t.squaredErrors += square(e.Mean - truth)
	if math.Abs(e.Mean-truth) <= e.Margin {
		t.covered++
	}
}

// width is the mean margin, over that of someone who knew the true variance.
func (t *tally) width() float64 {
	return t.margins / t.trials / (1.96 * math.Sqrt(t.squaredErrors/t.trials))
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	if testing.Short() {
		t.Skip("is slow under the race detector, and has no goroutines")
	}
	const trials, least = 2000, 0.935 // three standard errors below 0.95
	for _, design := range []struct {
		from, to int
		widest   float64 // Student's t for the fewer seeds, over 1.96
	}{{3, 3, 2.2}, {6, 2, 6.5}} {
		for _, w := range worlds {
			random := rand.New(rand.NewPCG(1, 2))
			var means, differences tally
			baseline := w
			baseline.seed *= 1 - w.calmer
			for range trials {
				shared := normals(random, w.questions)
				from, before := baseline.play(random, design.from, -0.4, shared)
				to, after := w.play(random, design.to, -0.1, shared)
				means.add(Mean(to), after)
				differences.add(Difference(from, to), after-before)
			}
			for i, got := range []tally{means, differences} {
				what, coverage := []string{"mean", "difference"}[i], got.covered/trials
				t.Logf("%d and %d seeds, %s: the %s is covered in %.3f, at %.2f times the ideal width",
					design.from, design.to, w.name, what, coverage, got.width())
				if coverage < least || got.width() > design.widest {
					t.Errorf("want at least %v, at no more than %v times", least, design.widest)
				}
			}
		}
	}
}
