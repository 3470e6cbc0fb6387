package main

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
)

//go:embed testdata/*.json
var fixtures embed.FS

// expected is what transformers computed for the model of two layers, by testdata/make_fixtures.py.
type expected struct {
	Sequences    [][]int32 `json:"sequences"`
	FirstTarget  int       `json:"first_target"`
	LogProbs     []float32 `json:"log_probs"`
	GradientNorm float64   `json:"gradient_norm"` // of the mean negative log-likelihood
	// BFloat16Error is how far transformers' own log-probabilities move in bfloat16, on average.
	BFloat16Error float64 `json:"bfloat16_error"`
}

func (e expected) batch() (batch []lm.Sequence) {
	for _, tokens := range e.Sequences {
		batch = append(batch, predicting(tokens, e.FirstTarget, 1/float32(len(e.LogProbs))))
	}
	return batch
}

func predicting(tokens []int32, first int, weight float32) lm.Sequence {
	s := lm.Sequence{Tokens: tokens}
	for position := first; position < len(tokens); position++ {
		s.Targets = append(s.Targets, lm.Target{Position: position, Weight: weight})
	}
	return s
}

func training() *model.Training {
	return &model.Training{AdamW: kernels.AdamW{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, MaxGradientNorm: 1}
}

// parity compares a model of two layers with transformers.
func (c *check) parity() error {
	text, err := fixtures.ReadFile("testdata/" + c.size.name + ".json")
	if err != nil {
		return err
	}
	var want expected
	if err := json.Unmarshal(text, &want); err != nil {
		return err
	}
	dir, err := c.weights(c.size.twoLayers())
	if err != nil {
		return err
	}
	fmt.Println("| What | Error | Limit |\n|---|---|---|")
	return errors.Join(c.inBFloat16(dir, want), c.inFloat32(dir, want))
}

func (c *check) inBFloat16(dir string, want expected) error {
	context := 2048 / c.size.shrink
	o := model.Options{Context: context, MicroBatch: context, Precision: "bfloat16", Attention: "cudnn", Training: training()}
	m, err := c.load(dir, o, 8)
	if err != nil {
		return err
	}
	defer m.Close()
	limit := 2 * want.BFloat16Error
	gap, err := c.samplerGap(m.Model, want.Sequences[0])
	if err != nil {
		return err
	}
	failure := within("sampled log-probabilities, against the trainer's", gap, limit)
	update, err := m.Update(c.ctx, want.batch(), lm.Objective{Likelihood: true}, 1e-6)
	if err != nil {
		return err
	}
	const normLimit = 0.2 // with such biases, transformers' own gradient moves by a quarter in bfloat16
	return errors.Join(failure,
		within("log-probabilities in bfloat16, with cuDNN", meanError(slices.Concat(update.LogProbs...), want.LogProbs), limit),
		within("the gradient's norm there, relatively", math.Abs(update.GradientNorm/want.GradientNorm-1), normLimit))
}

func (c *check) samplerGap(m *model.Model, prompt []int32) (float64, error) {
	request := lm.Request{Context: prompt, Seeds: []lm.Seed{1, 2, 3}, MaxTokens: 80 / c.size.shrink, Temperature: 1}
	completions, err := m.Sample(c.ctx, request)
	if err != nil {
		return 0, err
	}
	var batch []lm.Sequence
	var sampled []float32
	for _, completion := range completions {
		batch = append(batch, predicting(slices.Concat(prompt, completion.Tokens), len(prompt), 1))
		sampled = append(sampled, completion.LogProbs...)
	}
	scored, err := m.Score(c.ctx, batch, lm.Policy, 1)
	if err != nil {
		return 0, err
	}
	return meanError(sampled, slices.Concat(scored...)), nil
}

func (c *check) inFloat32(dir string, want expected) error {
	context := 2048 / c.size.shrink
	m, err := c.load(dir, model.Options{Context: context, MicroBatch: context, Precision: "float32"}, 0)
	if err != nil {
		return err
	}
	defer m.Close()
	scored, err := m.Score(c.ctx, want.batch(), lm.Policy, 1)
	if err != nil {
		return err
	}
	return within("log-probabilities in float32, with portable attention", meanError(slices.Concat(scored...), want.LogProbs), 1e-3)
}

func meanError(got, want []float32) (mean float64) {
	for i, value := range want {
		mean += math.Abs(float64(got[i]-value)) / float64(len(want))
	}
	return mean
}

func within(what string, value, limit float64) error {
	fmt.Printf("| %s | %.2g | %.2g |\n", what, value, limit)
	if !(value <= limit) {
		return fmt.Errorf("%s: off by %.2g", what, value)
	}
	return nil
}
