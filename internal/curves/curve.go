package curves

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Curve is one metric of a group of runs.
type Curve struct {
	Name   string
	Runs   int
	Points []Point // at the steps where every run has the metric
	// Strays are the values at other steps. A mean over whichever runs have one would jump where a run ends.
	Strays []Point
}

// A Point is the mean of the runs at a step, with the lowest and the highest of them.
type Point struct{ Step, Mean, Low, High float64 }

// Of refuses a run that never logged the metric.
func Of(name string, runs []Run, metric string) (Curve, error) {
	byStep := map[float64][]float64{}
	for _, r := range runs {
		values := r.values(metric)
		if len(values) == 0 {
			return Curve{}, r.lacks(metric)
		}
		for step, value := range values {
			byStep[step] = append(byStep[step], value)
		}
	}
	c := Curve{Name: name, Runs: len(runs)}
	for _, step := range slices.Sorted(maps.Keys(byStep)) {
		values := byStep[step]
		if len(values) == len(runs) {
			c.Points = append(c.Points, pointAt(step, values...))
			continue
		}
		for _, value := range values {
			c.Strays = append(c.Strays, pointAt(step, value))
		}
	}
	return c, nil
}

func pointAt(step float64, values ...float64) Point {
	p := Point{Step: step, Low: slices.Min(values), High: slices.Max(values)}
	for _, value := range values {
		p.Mean += value / float64(len(values))
	}
	return p
}

func (r Run) values(metric string) map[float64]float64 {
	byStep := map[float64]float64{}
	for _, line := range r.Log {
		if value, isLogged := line[metric]; isLogged {
			byStep[line["step"]] = value
		}
	}
	return byStep
}

func (r Run) lacks(metric string) error {
	if len(r.Log) == 0 {
		return fmt.Errorf("%s has logged no step yet", r.Dir)
	}
	logged := map[string]float64{}
	for _, line := range r.Log {
		maps.Copy(logged, line)
	}
	names := strings.Join(slices.Sorted(maps.Keys(logged)), ", ")
	return fmt.Errorf("%s has logged no %s: give --curve one of %s", r.Dir, metric, names)
}
