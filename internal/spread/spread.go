// Package spread gives 95% intervals for scores that vary with both the seed and the question. docs/comparing.md has the formulas.
package spread

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Scores holds a row for each seed, and in each row the same questions in the same order. There is at least one of each.
type Scores [][]float64

// An Estimate is a mean, with the half-width of its interval.
type Estimate struct {
	Mean, Margin float64
	// One seed shows nothing of how seeds vary, and one question nothing of how questions do. The margin then leaves that out.
	LacksSeeds, LacksQuestions bool
	HasMargin                  bool
}

// A part is one source's share of the variance of an estimate.
type part struct{ variance, freedom float64 }

// BySeed returns each seed's mean.
func (s Scores) BySeed() []float64 {
	means := make([]float64, len(s))
	for i, row := range s {
		means[i] = mean(row)
	}
	return means
}

// Deviation is the sample standard deviation of the seeds' means, and 0 for one seed.
func (s Scores) Deviation() float64 { return math.Sqrt(variance(s.BySeed())) }

// Mean estimates the score of a new seed on a new question.
func Mean(s Scores) Estimate {
	e := estimate(s.seedPart(), questionPart(s.byQuestion(), s.noise()))
	e.Mean = mean(s.BySeed())
	e.LacksSeeds = len(s) == 1
	e.LacksQuestions = len(s[0]) == 1
	return e
}

// Difference estimates to − from. The questions are paired, and the seeds are not.
func Difference(from, to Scores) Estimate {
	gaps := to.byQuestion()
	for i, score := range from.byQuestion() {
		gaps[i] -= score
	}
	e := estimate(from.seedPart(), to.seedPart(), questionPart(gaps, from.noise()+to.noise()))
	e.Mean = mean(to.BySeed()) - mean(from.BySeed())
	e.LacksSeeds = len(from) == 1 || len(to) == 1
	e.LacksQuestions = len(gaps) == 1
	return e
}

// estimate gives each part its own quantile, as Banerjee does. Satterthwaite's one quantile for their sum covers too little:
// three seeds that happen to agree would be lent the questions' degrees of freedom.
func estimate(parts ...part) (e Estimate) {
	for _, p := range parts {
		if p.freedom > 0 {
			e.Margin = math.Hypot(e.Margin, quantile(p.freedom)*math.Sqrt(p.variance))
			e.HasMargin = true
		}
	}
	return e
}

func (s Scores) seedPart() part {
	return part{variance(s.BySeed()) / float64(len(s)), float64(len(s) - 1)}
}

// questionPart takes the noise away, since the seeds' part holds it too.
func questionPart(byQuestion []float64, noise float64) part {
	n := float64(len(byQuestion))
	return part{max(variance(byQuestion)-noise, 0) / n, n - 1}
}

func (s Scores) byQuestion() []float64 {
	means := make([]float64, len(s[0]))
	for i := range means {
		for _, row := range s {
			means[i] += row[i]
		}
		means[i] /= float64(len(s))
	}
	return means
}

// noise is the variance that a question's mean has from what neither the seed nor the question explains.
func (s Scores) noise() float64 {
	seeds, questions := float64(len(s)), float64(len(s[0]))
	if seeds == 1 || questions == 1 {
		return 0
	}
	bySeed, byQuestion := s.BySeed(), s.byQuestion()
	all, sum := mean(bySeed), 0.0
	for i, row := range s {
		for j, score := range row {
			sum += square(score - bySeed[i] - byQuestion[j] + all)
		}
	}
	return sum / ((seeds - 1) * (questions - 1)) / seeds
}

// quantile is the 97.5% point of Student's t. Gonum's distuv has it too, but would link all of its linear algebra.
func quantile(freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, 0.05)
	return math.Sqrt(freedom * (1 - x) / x)
}

func square(x float64) float64 { return x * x }

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func variance(values []float64) (sum float64) {
	centre := mean(values)
	for _, value := range values {
		sum += square(value - centre)
	}
	return sum / float64(max(len(values)-1, 1))
}
