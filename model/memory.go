package model

import (
	"github.com/forage/forage/model/internal/transformer"
)

// A Phase is what each device holds at the peak of one part of a step, in bytes.
type Phase struct {
	Name        string `json:"name"`
	Weights     int64  `json:"weights"`
	Optimizer   int64  `json:"optimizer"` // master weights and moments
	Gradients   int64  `json:"gradients"`
	Cache       int64  `json:"cache"`
	Activations int64  `json:"activations"`
	Scratch     int64  `json:"scratch"` // of the program that needs the most
}

// Total adds the parts up.
func (p Phase) Total() int64 {
	return p.Weights + p.Optimizer + p.Gradients + p.Cache + p.Activations + p.Scratch
}

// A footprint works out a model's memory from its shapes. Buffers are counted exactly. The formulas
// for scratch follow what XLA does for an H100, and make cuda-compile holds them to it.
type footprint struct {
	Tenant
	settled
	isGPU   bool
	devices int64
	narrow  int64 // the bytes of a weight; the residual stream and all that the optimiser holds take 4

	width, mlp, queries, keys, heads, layers, vocabulary int64 // queries and keys are widths too
}

// newFootprint takes options that have been checked.
func newFootprint(t Tenant, pool Pool) footprint {
	c := t.config
	s, _ := t.settle(c, pool.IsGPU)
	return footprint{
		t, s, pool.IsGPU, int64(max(pool.Devices, 1)), int64(s.dtype.Size()),
		int64(c.Width), int64(c.MLPWidth), int64(c.Heads * c.HeadDim), int64(c.KVHeads * c.HeadDim), int64(c.Heads), int64(c.Layers), int64(c.Vocabulary),
	}
}

// A census counts a model's numbers.
type census struct {
	all, policy     int64 // policy is what its update reads
	trained, critic int64
	largestTrained  int64 // part
}

func (f footprint) count() census {
	size := func(parts []*transformer.Part) (sum, largest int64) {
		for _, part := range parts {
			sum, largest = sum+int64(part.Size()), max(largest, int64(part.Size()))
		}
		return sum, largest
	}
	w, t := transformer.New(f.config, 0), f.Training
	base, _ := size(w.Base())
	n := census{all: base, policy: base}
	if t == nil {
		return n
	}
	if t.LoRARank > 0 {
		w = w.WithAdapter(t.LoRARank, t.LoRAAlpha)
	}
	if n.trained, n.largestTrained = size(w.Trained()); t.LoRARank > 0 {
		n.policy += n.trained
	}
	if t.Critic {
		n.critic, _ = size(w.WithValueHead().Trained())
	}
	if n.all = n.policy + n.critic; t.Reference && t.LoRARank == 0 {
		n.all += base
	}
	return n
}

func (f footprint) isLoRA() bool { return f.Training != nil && f.Training.LoRARank > 0 }

// optimiserBytes is for each trained number: two moments, and a master unless the weights are float32.
func (f footprint) optimiserBytes() int64 {
	if f.narrow == 4 {
		return 8
	}
	return 12
}

func (f footprint) cache() int64 {
	if f.MostSlots == 0 {
		return 0
	}
	return int64(f.engine.Slots) * int64(f.engine.Sizes(f.isGPU).Length) * f.layers * 2 * f.keys * f.narrow
}

// sampling is what a prefill or a decode adds to the cache.
func (f footprint) sampling() (activations, scratch int64) {
	s := f.engine.Sizes(f.isGPU)
	tokens, read := int64(s.Piece*s.Pieces), int64(s.Length)
	mlp := tokens * (2*f.mlp*f.narrow + 4*f.width)
	if f.isLoRA() {
		mlp += tokens * 2 * f.mlp * f.narrow
	}
	const queriesAtOnce = 1024
	attention := queriesAtOnce*read*f.narrow + queriesAtOnce/int64(s.Piece)*read*2*f.keys*f.narrow + 5*tokens*f.queries
	if !f.engine.CuDNN {
		attention = f.portableScores(int64(s.Span))
	}
	return 4 * tokens * f.width, max(mlp, attention, 4*int64(f.engine.Slots)*f.vocabulary)
}

// portableScores allows for three arrays of the scores that the portable attention holds at once.
func (f footprint) portableScores(span int64) int64 { return 3 * 4 * 2048 * f.heads * span }

// layer returns the bytes of a layer's input, and of the activations that it keeps for its gradient.
func (f footprint) layer() (input, kept int64) {
	tokens := int64(f.learner.Sizes(f.isGPU).Tokens)
	return 4 * tokens * f.width, tokens * (f.narrow*(2*f.queries+2*f.keys+f.width+2*f.mlp) + 4*f.heads)
}

func (f footprint) logits() int64 { return 4 * int64(f.learner.Sizes(f.isGPU).Chunk) * f.vocabulary }

func (f footprint) scoring() (activations, scratch int64) {
	input, kept := f.layer()
	forward := int64(f.learner.Sizes(f.isGPU).Tokens) * f.narrow * (f.mlp + f.width)
	if head := f.logits() * 17 / 8; head > input+kept+forward {
		return input, head
	}
	return 2*input + kept, forward
}

func (f footprint) update() (activations, scratch int64) {
	s := f.learner.Sizes(f.isGPU)
	tokens, keys := int64(s.Tokens), int64(s.Keys)
	mlp := tokens * f.narrow * (3*f.mlp + 4*f.width)
	const queriesAtOnce = 2048
	attention := queriesAtOnce*keys*f.narrow + queriesAtOnce/int64(s.Block)*keys*16*f.keys + 6*tokens*f.queries
	if !f.learner.CuDNN {
		attention = f.portableScores(int64(s.Block)) + 6*tokens*f.queries
	}
	input, kept := f.layer()
	return (f.layers+2)*input + int64(max(f.KeptLayers, 1))*kept, max(mlp, attention, f.logits()*5/2)
}

// phasesOf lists a model's phases beside a helper, if that is not nil, and returns what all its devices park on the host.
func phasesOf(f footprint, helper *footprint) (phases []Phase, parked int64) {
	n := f.count()
	rest := Phase{Weights: n.all * f.narrow, Optimizer: (n.trained + n.critic) * f.optimiserBytes() / f.devices, Cache: f.cache()}
	sampled, sampleScratch := f.sampling()
	if helper != nil {
		rest.Weights, rest.Cache = rest.Weights+helper.count().all*helper.narrow, rest.Cache+helper.cache()
		activations, scratch := helper.sampling()
		sampled, sampleScratch = sampled+activations, max(sampleScratch, scratch)
	}
	if f.ParkOptimizer {
		parked, rest.Optimizer = rest.Optimizer, 0
	}
	add := func(name string, activations, scratch int64) {
		rest.Name, rest.Activations, rest.Scratch = name, activations, scratch
		phases = append(phases, rest)
	}
	if f.MostSlots > 0 {
		add("sampling", sampled, sampleScratch)
	}
	activations, scratch := f.scoring()
	if add("scoring", activations, scratch); f.Training == nil {
		return phases, 0
	}

	if rest.Cache, rest.Gradients = 0, 4*n.trained/f.devices; f.ParkIdle {
		parked, rest.Weights = parked+rest.Weights-n.policy*f.narrow, n.policy*f.narrow
	}
	activations, scratch = f.update()
	var whole int64 // of several devices: a part's gradient before it is summed, and again as it is sent
	if f.devices > 1 {
		whole = 4 * n.largestTrained
	}
	rest.Gradients += whole
	add("backward", activations, max(scratch, whole))
	if rest.Gradients -= whole; f.ParkOptimizer {
		rest.Optimizer = n.largestTrained * f.optimiserBytes() / f.devices
	}
	add("step", 0, whole/4*f.narrow)
	return phases, parked * f.devices
}
