package model

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/doubles/mockcudnn"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/selfcheck"
	"github.com/forage/forage/model/lm"
)

// These tests run Forage's StableHLO for CUDA on the CPU plugin, with a reference in cuDNN's place.

const standInContext = 512

// openStandIns opens devices that pose as GPUs. Each program goes through spoil first.
func openStandIns(t *testing.T, count int, spoil func([]byte) []byte) *Device {
	if os.Getenv("FORAGE_TEST_DEVICE") == "cuda" {
		t.Skip("needs the CPU plugin")
	}
	standIn := mockcudnn.StandIn()
	standIn.Rewrite = func(text []byte) ([]byte, error) { return mockcudnn.Rewrite(spoil(text)) }
	ctx := device.WithInstruments(t.Context(), device.Instruments{StandIn: standIn})
	d, err := OpenDevice(ctx, DeviceOptions{Kind: "cpu", Count: count})
	check(t, err)
	t.Cleanup(d.Close)
	// The check at the start has tests of its own, and would hide whether a step finds a fault.
	c := find(t, fixture("qwen3")).config
	heads := selfcheck.Heads{Count: c.Heads, KVCount: c.KVHeads, Dim: c.HeadDim}
	d.checked.Store(kernelCheck{device.Kernels{CuDNN: true}, heads, selfcheck.ForLanguage}, true)
	return d
}

// openOnStandIn loads the Qwen3 fixture as on a GPU.
func openOnStandIn(t *testing.T, spoil func([]byte) []byte) *Model {
	options := Options{
		Context: standInContext, Precision: "bfloat16", Attention: "cudnn", Slots: 4, MicroBatch: 768, Training: fullTuning(),
	}
	return openOn(t, openStandIns(t, 1, spoil), fixture("qwen3"), options)
}

// shallow has two questions, the second of which starts in mid-block, with two episodes each.
func shallow() (batch []lm.Sequence) {
	for i := range uint64(4) {
		batch = append(batch, predicting(slices.Concat(text(i/2, 20), text(10+i, 150+int(i)*13)), 20))
	}
	return batch
}

// deep has many short continuations of one long history.
func deep() (batch []lm.Sequence) {
	for i := range uint64(20) {
		batch = append(batch, predicting(slices.Concat(text(1, 300), text(10+i, 15)), 300))
	}
	return batch
}

// A stepCheck compares each part of a step with the portable path's, in float32.
type stepCheck struct {
	t                *testing.T
	tested, portable *Model
}

func newStepCheck(t *testing.T) stepCheck {
	options := Options{Context: standInContext, Kernels: "portable", Training: fullTuning()}
	return stepCheck{t: t, portable: open(t, fixture("qwen3"), options)}
}

// sampling forks a prompt that ends in mid-page, and goes on after an observation of more than one piece.
func (c stepCheck) sampling() error {
	request := lm.Request{Context: text(1, 150), Seeds: seeds(3), MaxTokens: 20, Temperature: 1}
	for range 2 {
		completions, err := c.tested.Sample(c.t.Context(), request)
		if err != nil {
			return err
		}
		for _, sampled := range completions {
			sequence := predicting(slices.Concat(request.Context, sampled.Tokens), len(request.Context))
			if off := relativeError(sampled.LogProbs, score(c.t, c.portable, lm.Policy, 1, sequence)); !(off < 0.01) {
				return fmt.Errorf("the sampled log-probabilities are off by %.3g", off)
			}
		}
		request.Context = slices.Concat(request.Context, completions[1].Tokens, text(2, 140))
	}
	return nil
}

func (c stepCheck) training(batch []lm.Sequence) error {
	objective := lm.Objective{OnPolicy: true, Entropy: 0.01}
	var got named
	err := c.tested.train(func() {
		c.tested.learner.Accumulate(c.t.Context(), c.tested.optimiser, batch, objective)
		got = takeGradient(c.tested.policy, c.tested.optimiser)
	})
	if err != nil {
		return err
	}
	want, _ := gradients(c.t, c.portable, batch, objective)
	for name := range want {
		if off := relativeError(got[name], want[name]); !(off < 0.05) {
			return fmt.Errorf("the gradient of %s is off by %.3g", name, off)
		}
	}
	return nil
}

func relativeError(got, want []float32) float64 {
	var difference, size float64
	for i, value := range want {
		difference += math.Pow(float64(got[i]-value), 2)
		size += math.Pow(float64(value), 2)
	}
	return math.Sqrt(difference / size)
}

func unspoilt(text []byte) []byte { return text }

func TestTheCUDAPathAgreesWithThePortableOne(t *testing.T) {
	c := newStepCheck(t)
	c.tested = openOnStandIn(t, unspoilt)
	check(t, errors.Join(c.sampling(), c.training(shallow()), c.training(deep())))

	before := score(t, c.portable, lm.Policy, 1, shallow()...)
	var gains [2][]float32
	for i, m := range []*Model{c.tested, c.portable} {
		_, err := m.Update(t.Context(), shallow(), lm.Objective{OnPolicy: true}, 0.01)
		check(t, err)
		for j, logProb := range score(t, m, lm.Policy, 1, shallow()...) {
			gains[i] = append(gains[i], logProb-before[j])
		}
	}
	if off := relativeError(gains[0], gains[1]); !(off < 0.1) {
		t.Errorf("what an update does to the log-probabilities is off by %.3g", off)
	}
}

func TestTwoGPUsWarmUpAndTrainAnAdapterAndACritic(t *testing.T) {
	training := fullTuning()
	training.LoRARank, training.LoRAAlpha, training.Critic = 4, 8, true
	options := Options{Context: 64, MicroBatch: 64, Slots: 2, Kernels: "portable", Training: training}
	portable := open(t, fixture("qwen3"), options)

	var compiled atomic.Int32
	d := openStandIns(t, 2, func(text []byte) []byte {
		compiled.Add(1)
		return text
	})
	options.Precision, options.Attention, options.WholeGradients, options.ParkIdle = "bfloat16", "cudnn", true, true
	tested := openOn(t, d, fixture("qwen3"), options)
	objective := lm.Objective{Entropy: 0.01}
	check(t, tested.WarmUpSampling())
	check(t, tested.WarmUpTraining(objective))
	warmedUp := compiled.Load()

	var batch []lm.Sequence
	for i := range uint64(5) {
		batch = append(batch, predicting(text(i, 40+5*int(i)), 10))
	}
	var norms [2][]float32
	for i, m := range []*Model{tested, portable} {
		_, err := m.Sample(t.Context(), lm.Request{Context: text(1, 30), Seeds: seeds(2), MaxTokens: 5, Temperature: 1})
		check(t, err)
		values, err := m.UpdateValues(t.Context(), returning(batch, 1), 0.5, 1e-4)
		check(t, err)
		policy, err := m.Update(t.Context(), batch, objective, 1e-4)
		check(t, err)
		norms[i] = []float32{float32(values.GradientNorm), float32(policy.GradientNorm)}
	}
	for i, part := range []string{"critic", "policy"} {
		if off := relativeError(norms[0][i:i+1], norms[1][i:i+1]); !(off < 0.05) {
			t.Errorf("the norm of the %s's gradient is %g, and should be %g", part, norms[0][i], norms[1][i])
		}
	}
	if late := compiled.Load() - warmedUp; late > 0 {
		t.Errorf("%d programs were compiled after the warm-up", late)
	}
}

// returning gives every target the same return.
func returning(batch []lm.Sequence, value float32) []lm.Sequence {
	for _, s := range batch {
		for i := range s.Targets {
			s.Targets[i].Return = value
		}
	}
	return batch
}

func TestTheCUDAPathCountsThePairsThatItComputes(t *testing.T) {
	m := openOnStandIn(t, unspoilt)
	options := newFootprint(Tenant{Architecture: m.checkpoint.Architecture, Options: m.options}, Pool{IsGPU: true}).learner
	for isShallow, batch := range map[bool][]lm.Sequence{true: shallow(), false: deep()} {
		before := mockcudnn.Pairs()
		score(t, m, lm.Policy, 1, batch...)
		computed, counted := (mockcudnn.Pairs()-before)/int64(len(m.policy[0].Layers)), learner.Count(options, true, 1, batch)
		if computed != counted.PathPairs+counted.BlockPairs || (counted.BlockPairs == 0) != isShallow {
			t.Errorf("with shallow trees %v, %d pairs were computed, and the count is %+v", isShallow, computed, counted)
		}
	}
}

func TestAFaultInACallOfCuDNNIsFound(t *testing.T) {
	swap := func(first, second int) func([]byte) []byte {
		call := regexp.MustCompile(`"stablehlo.custom_call"\(.*\)`)
		operand := regexp.MustCompile(`%\w+`)
		return func(text []byte) []byte {
			return call.ReplaceAllFunc(text, func(line []byte) []byte {
				names := operand.FindAll(line, -1)
				if len(names) < 8 && first > 2 { // which is a fault of the backward pass alone
					return line
				}
				names[first], names[second] = names[second], names[first]
				return fmt.Appendf(nil, `"stablehlo.custom_call"(%s)`, bytes.Join(names, []byte(", ")))
			})
		}
	}
	remask := func(from, to string) func([]byte) []byte {
		return func(text []byte) []byte {
			return bytes.ReplaceAll(text, []byte(`\"`+from+`\"`), []byte(`\"`+to+`\"`))
		}
	}
	onRows := func(c stepCheck) error { return c.training(shallow()) }
	onBlocks := func(c stepCheck) error { return c.training(deep()) }
	c := newStepCheck(t)
	for name, fault := range map[string]struct {
		spoil  func([]byte) []byte
		checks []func(stepCheck) error
	}{
		"keys for values":             {swap(1, 2), []func(stepCheck) error{stepCheck.sampling, onRows}},
		"the output for its gradient": {swap(4, 5), []func(stepCheck) error{onRows}},
		"no causal mask":              {remask("PADDING_CAUSAL", "PADDING"), []func(stepCheck) error{stepCheck.sampling, onRows}},
		"a causal mask too many":      {remask("PADDING", "PADDING_CAUSAL"), []func(stepCheck) error{stepCheck.sampling, onBlocks}},
	} {
		c.tested = openOnStandIn(t, fault.spoil)
		for i, part := range fault.checks {
			err := part(c)
			t.Logf("%s: %v", name, err)
			if err == nil || !regexp.MustCompile(`is off by|are off by`).MatchString(err.Error()) {
				t.Errorf("%s: check %d gave %v, and not wrong numbers", name, i, err)
			}
		}
	}
}
