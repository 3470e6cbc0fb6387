package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// Decay says how a learning rate falls after its warm-up.
type Decay struct {
	// How the learning rate falls between the warm-up and the last step: `none`, `linear` or `cosine` (verl's and TRL's
	// `lr_scheduler_type`).
	Shape string `yaml:"shape"`
	// The share of the learning rate, from 0 to 1, towards which it falls (verl's `min_lr_ratio`).
	Floor float64 `yaml:"floor"`
}

// decayShapes give the share of the fall that is still to come, for the share of the steps that has gone by.
var decayShapes = map[string]func(gone float64) float64{
	"none":   func(float64) float64 { return 1 },
	"linear": func(gone float64) float64 { return 1 - gone },
	"cosine": func(gone float64) float64 { return (1 + math.Cos(math.Pi*gone)) / 2 },
}

func (d Decay) shape() func(float64) float64 { return decayShapes[cmp.Or(d.Shape, "none")] }

// Validate names the first field that is wrong, by its key.
func (d Decay) Validate() error {
	switch {
	case d.shape() == nil:
		return fmt.Errorf("shape is %q, and must be none, linear or cosine", d.Shape)
	case d.Floor < 0 || d.Floor > 1:
		return errors.New("floor is a share of the learning rate, and must be from 0 to 1")
	}
	return nil
}

// rateAt scales a learning rate for a step. As in transformers, the first step after the warm-up has the whole rate,
// and the last stops just short of the floor, so that it still trains.
func (l *Loop) rateAt(step int, rate, warmUp float64) float64 {
	rising := math.Floor(warmUp * float64(l.Steps))
	if float64(step) <= rising {
		return float64(step) / rising * rate
	}
	gone := (float64(step) - 1 - rising) / (float64(l.Steps) - rising)
	fallen := (1 - l.Decay.Floor) * (1 - l.Decay.shape()(gone))
	return (1 - fallen) * rate
}
