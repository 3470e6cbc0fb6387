package model

import (
	"math"

	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/rates"
	"github.com/forage/forage/model/internal/transformer"
)

// costs turns counts of work into seconds.
type costs struct {
	footprint
	rates.Rates
}

// What a backward pass does for each forward one, beside its products.
const (
	backwardElementwise = 2.4 // by XLA's cost model
	backwardAttention   = 2.5 // five products for two
	backwardGathers     = 4
	backwardRecurrence  = 3 // with its forward pass, which is never kept
)

// product is the time to multiply some tokens by so many weights, while so many bytes go through memory for each weight.
func (c costs) product(tokens int, weights, bytesEach, bandwidth float64) float64 {
	multiplying, moving := 2*float64(tokens)*weights/c.Products, weights*bytesEach/bandwidth
	if c.Overlaps {
		return max(multiplying, moving)
	}
	return math.Hypot(multiplying, moving)
}

func (c costs) readingProduct(tokens int, weights float64) float64 {
	return c.product(tokens, weights, float64(c.narrow), c.Streaming)
}

// addingProduct is for a weight's gradient, which is added to a total in float32.
func (c costs) addingProduct(tokens int, weights float64) float64 {
	return c.product(tokens, weights, 2*4, c.Memory)
}

// A stack is all the layers together.
type stack struct {
	arch.Work
	count, tokenBytes, sequenceBytes float64 // the last two are of the sampler's state
	weights, adapters                float64
}

func (c costs) stack() (s stack) {
	for _, layer := range c.layout.Layers {
		work := layer.Kind.Work(c.precision())
		s.count++
		s.weights += float64(layer.Size())
		s.tokenBytes += float64(layer.Kind.State().TokenSize() * c.narrow)
		s.sequenceBytes += float64(layer.Kind.State().SequenceSize() * 4)
		s.RecurrentFLOPs += work.RecurrentFLOPs
		s.TokenBytes += work.TokenBytes
		s.PairFLOPs += work.PairFLOPs
		s.PlaceBytes += work.PlaceBytes
	}
	if c.hasAdapter() {
		s.adapters = float64(c.count().trained)
	}
	return s
}

func (c costs) headWeights() float64 { return float64(c.vocabulary * c.width) }

// logitsPass is the time to read or write the logits of some rows once.
func (c costs) logitsPass(rows int) float64 { return 4 * float64(int64(rows)*c.vocabulary) / c.Memory }

// forward is the time of some tokens in every layer, apart from attention.
func (c costs) forward(s stack, tokens int) float64 {
	return c.readingProduct(tokens, s.weights+s.adapters) + float64(tokens)*s.TokenBytes/c.Memory
}

// statePasses counts how often decoding a token reads or writes a recurrent state. The portable form goes through a copy.
func (c costs) statePasses() float64 {
	if c.engine.Kernels.IsTuned() {
		return 2
	}
	return 5
}

// recurring is the time of the recurrent layers' own arithmetic, which is in float32, for some tokens of a prefill or a pack.
func (c costs) recurring(s stack, tokens int) float64 {
	return float64(tokens) * s.RecurrentFLOPs / c.Recurrence
}

func (c costs) decode(w engine.Work) (seconds float64) {
	s := c.stack()
	for rows, steps := range w.Steps {
		head := c.readingProduct(rows, c.headWeights()) + 3*c.logitsPass(rows)
		states := float64(rows) * c.statePasses() * s.sequenceBytes / c.Memory
		seconds += float64(steps) * (c.forward(s, rows) + states + s.count*c.Layer + head)
	}
	return seconds + float64(w.KeysRead)*s.tokenBytes/c.Streaming + 2*float64(w.Rounds)*c.Wait
}

func (c costs) prefill(w engine.Work) (seconds float64) {
	s := c.stack()
	for tokens, calls := range w.Prefills {
		seconds += float64(calls) * (c.forward(s, tokens) + c.recurring(s, tokens) + s.count*c.Call)
	}
	return seconds + float64(w.PrefillPairs)*s.PairFLOPs/c.BlockAttention
}

// attending returns the time of attention's own arithmetic in a forward pass, and that of gathering its operands.
func (c costs) attending(s stack, w learner.Work) (arithmetic, gathers float64) {
	arithmetic = s.PairFLOPs * (float64(w.BlockPairs)/c.BlockAttention + float64(w.PathPairs)/c.PathAttention)
	return arithmetic, float64(w.Places) * s.PlaceBytes / c.Memory
}

// layersForward is the time of a forward pass up to the head.
func (c costs) layersForward(w learner.Work) (seconds float64) {
	s := c.stack()
	for tokens, packs := range w.Packs {
		seconds += float64(packs) * (c.forward(s, tokens) + c.recurring(s, tokens) + s.count*c.Call)
	}
	arithmetic, gathers := c.attending(s, w)
	return seconds + arithmetic + gathers
}

func (c costs) score(w learner.Work) float64 {
	seconds := c.layersForward(w)
	for targets, chunks := range w.Chunks {
		seconds += float64(chunks) * (c.readingProduct(targets, c.headWeights()) + 3*c.logitsPass(targets))
	}
	return seconds
}

// train is the time of one update.
func (c costs) train(w learner.Work) float64 {
	s := c.stack()
	recomputed := 1 - min(float64(c.KeptLayers)/s.count, 1)
	seconds := c.score(w) + recomputed*c.layersForward(w)

	trainedInLayers, trainedInHead := s.weights, c.headWeights()
	if c.hasAdapter() {
		trainedInLayers, trainedInHead = s.adapters, 0
	}
	allPacks := 0
	for tokens, packs := range w.Packs {
		products := c.readingProduct(tokens, s.weights+s.adapters) + c.addingProduct(tokens, trainedInLayers)
		seconds += float64(packs) * (products + backwardElementwise*float64(tokens)*s.TokenBytes/c.Memory + s.count*c.Call)
		seconds += float64(packs) * (backwardRecurrence*c.recurring(s, tokens) + c.offloadInputs(tokens))
		allPacks += packs
	}
	for targets, chunks := range w.Chunks {
		products := c.readingProduct(targets, c.headWeights()) + c.addingProduct(targets, trainedInHead)
		seconds += float64(chunks) * (products + 3*c.logitsPass(targets))
	}
	arithmetic, gathers := c.attending(s, w)
	return seconds + backwardAttention*arithmetic + backwardGathers*gathers + c.optimiserStep(allPacks)
}

// optimiserStep includes the exchanges between devices, which do not overlap with computing.
func (c costs) optimiserStep(packs int) float64 {
	trained, devices := float64(c.count().trained), float64(c.devices)
	state := trained * float64(c.optimiserBytes()) / devices
	// The gradient is zeroed, read for its norm and read for the step.
	seconds := (2*state + 3*4*trained/devices + 2*trained*float64(c.narrow)) / c.Memory
	if c.ParkOptimizer {
		seconds += 2 * state / c.Host
	}
	exchanges := float64(packs)
	if c.WholeGradients {
		exchanges = 1
	}
	return seconds + (4*exchanges+float64(c.narrow))*trained*(devices-1)/devices/c.Link
}

// offloadIdle is the time that idle weights spend on their way back in each step, and a critic's and its policy's also on their way out.
func (c costs) offloadIdle() float64 {
	if !c.ParkIdle {
		return 0
	}
	n := c.count()
	idle := n.all - n.policy + 3*n.critic
	if c.Teacher != nil {
		idle += footprint{layout: transformer.New(c.Teacher.config, 0)}.count().all
	}
	return float64(idle*c.narrow) / c.Host
}

// offloadInputs is the time that a pack's inputs to the layers spend on their way out and back.
func (c costs) offloadInputs(tokens int) float64 {
	if !c.ParkInputs {
		return 0
	}
	return float64(2*4*int64(tokens*len(c.layout.Layers))*c.width) / c.Host
}
