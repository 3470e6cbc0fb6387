package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// rope is a config's description of the rotary embedding.
type rope struct {
	Type     string  `json:"rope_type"`
	OldType  string  `json:"type"`
	Theta    float64 `json:"rope_theta"`
	Share    float64 `json:"partial_rotary_factor"` // of each head
	Factor   float64 `json:"factor"`
	Original float64 `json:"original_max_position_embeddings"`

	// Llama 3's.
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	// YaRN's.
	FastTurns  float64 `json:"beta_fast"`
	SlowTurns  float64 `json:"beta_slow"`
	Scale      float64 `json:"attention_factor"`
	MScale     float64 `json:"mscale"`
	MScaleAll  float64 `json:"mscale_all_dim"`
	RoundsRamp *bool   `json:"truncate"`
}

const yarn = "yarn"

func (r rope) kind() string { return cmp.Or(r.Type, r.OldType, "default") }

// setRotation derives the rotary table's parameters, and the longest context that they serve.
func (c *Config) setRotation(r rope) (err error) {
	width := int(float64(c.HeadDim) * r.Share)
	if width <= 0 || width > c.HeadDim || width%2 != 0 {
		return fmt.Errorf("a partial_rotary_factor of %v does not leave an even part of a head of %d", r.Share, c.HeadDim)
	}
	c.RotaryScale = 1
	if r.kind() == yarn {
		if r.MScale != 0 || r.MScaleAll != 0 || r.RoundsRamp != nil && !*r.RoundsRamp {
			return errors.New("YaRN is not supported with mscale, mscale_all_dim or truncate=false")
		}
		limit := float64(c.MaxPositions)
		r.Original = cmp.Or(r.Original, limit)
		r.Factor = cmp.Or(r.Factor, limit/r.Original)
		if r.Factor < 1 {
			return fmt.Errorf("YaRN's factor is %v, and must be at least 1", r.Factor)
		}
		c.RotaryScale = cmp.Or(r.Scale, 1+0.1*math.Log(r.Factor))
		c.MaxPositions = int(r.Factor * r.Original)
	}
	c.rope = r
	c.Frequencies, err = r.frequencies(width)
	return err
}

func (r rope) frequencies(width int) ([]float32, error) {
	frequencies := make([]float32, width/2)
	for i := range frequencies {
		frequency := math.Pow(r.Theta, -float64(2*i)/float64(width))
		// A scaling stretches slow rotations, keeps fast ones, and blends those between.
		kept := 0.0
		switch r.kind() {
		case "default":
			frequencies[i] = float32(frequency)
			continue
		case "linear":
		case "llama3":
			turns := r.Original * frequency / (2 * math.Pi)
			kept = min(max((turns-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
		case yarn:
			kept = 1 - r.ramp(i, width)
		default:
			return nil, fmt.Errorf("the RoPE scaling %q is not supported, only linear, llama3 and yarn", r.kind())
		}
		frequency *= kept + (1-kept)/r.Factor
		if math.IsNaN(frequency) || math.IsInf(frequency, 0) {
			return nil, fmt.Errorf("the parameters of the RoPE scaling %q are incomplete", r.kind())
		}
		frequencies[i] = float32(frequency)
	}
	return frequencies, nil
}

// ramp is how far YaRN stretches a frequency, from 0 to 1.
func (r rope) ramp(i, width int) float64 {
	// That of the frequency which makes so many turns in the original context.
	index := func(turns float64) float64 {
		return float64(width) * math.Log(r.Original/(2*math.Pi*turns)) / (2 * math.Log(r.Theta))
	}
	low := max(math.Floor(index(cmp.Or(r.FastTurns, 32))), 0)
	high := min(math.Ceil(index(cmp.Or(r.SlowTurns, 1))), float64(width-1))
	return min(max((float64(i)-low)/cmp.Or(high-low, 0.001), 0), 1)
}

// Stretch switches YaRN on, unless the factor is 0 or the config has just that already.
func (c *Config) Stretch(factor float64) error {
	r := c.rope
	switch {
	case factor == 0 || r.kind() == yarn && r.Factor == factor:
		return nil
	case r.kind() != "default":
		return fmt.Errorf("the model's positions are already scaled, by %s with a factor of %v: leave yarn at 0", r.kind(), r.Factor)
	case c.IsRecurrent != nil:
		return fmt.Errorf("this Qwen3.5 takes %d tokens as it is: leave yarn at 0", c.MaxPositions)
	}
	// These configs allow more than the 32,768 positions that the models were trained on, and that Qwen's cards scale from.
	original := c.MaxPositions
	if c.ModelType == "qwen3" && original == 40960 || c.ModelType == "qwen2" && original == 131072 {
		original = 32768
	}
	c.AddedYaRN = YaRN{Factor: factor, Original: original}
	return c.setRotation(rope{Type: yarn, Theta: r.Theta, Share: r.Share, Factor: factor, Original: float64(original)})
}

// YaRN is a scaling that a model's own config lacks. Its zero value is none.
type YaRN struct {
	Factor   float64
	Original int // the context that it stretches
}

// addTo writes the scaling into the keys of a text model.
func (y YaRN) addTo(config map[string]any) {
	if y.Factor == 0 {
		return
	}
	key := "rope_parameters"
	parameters, _ := config[key].(map[string]any)
	delete(config, "rope_scaling")
	if parameters == nil {
		key, parameters = "rope_scaling", map[string]any{}
	}
	delete(parameters, "type")
	parameters["rope_type"] = yarn
	parameters["factor"] = y.Factor
	parameters["original_max_position_embeddings"] = y.Original
	config[key] = parameters
	config["max_position_embeddings"] = int(y.Factor * float64(y.Original))
}
