package model

import (
	"github.com/forage/forage/model/internal/arch"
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

// A footprint works out a model's memory from its shapes, and from what each layer's kind says of itself.
// Buffers are counted exactly. The formulas for scratch follow what XLA does for an H100, and make cuda-compile holds them to it.
type footprint struct {
	Tenant
	settled
	isGPU   bool
	devices int64
	narrow  int64 // the bytes of a weight; the residual stream and all that the optimiser holds take 4

	layout            *transformer.Weights
	width, vocabulary int64
}

// newFootprint takes options that have been checked.
func newFootprint(t Tenant, pool Pool) footprint {
	s, _ := t.settle(t.config, pool)
	s.learner.Deterministic = pool.Deterministic
	return footprint{
		Tenant: t, settled: s, isGPU: pool.IsGPU, devices: int64(max(pool.Devices, 1)), narrow: int64(s.dtype.Size()),
		layout: transformer.New(t.config, 0), width: int64(t.config.Width), vocabulary: int64(t.config.Vocabulary),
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
			sum += int64(part.Size())
			largest = max(largest, int64(part.Size()))
		}
		return sum, largest
	}
	w, t := f.layout, f.Training
	base, _ := size(w.Base())
	n := census{all: base, policy: base}
	if t == nil {
		return n
	}
	if t.LoRARank > 0 {
		w = w.WithAdapter(t.LoRARank, t.LoRAAlpha)
	}
	n.trained, n.largestTrained = size(w.Trained())
	if t.LoRARank > 0 {
		n.policy += n.trained
	}
	if t.Critic {
		n.critic, _ = size(w.WithValueHead().Trained())
	}
	n.all = n.policy + n.critic
	if t.Reference && t.LoRARank == 0 {
		n.all += base
	}
	return n
}

func (f footprint) precision() arch.Precision {
	return arch.Precision{
		Kernels: f.engine.Kernels, WeightBytes: f.narrow, HasAdapter: f.hasAdapter(), IsDeterministic: f.learner.Deterministic,
	}
}

func (f footprint) hasAdapter() bool {
	return f.Training != nil && f.Training.LoRARank > 0
}

// optimiserBytes is for each trained number: two moments, and a master unless the weights are float32.
func (f footprint) optimiserBytes() int64 {
	if f.narrow == 4 {
		return 8
	}
	return 12
}

func (f footprint) cache() (bytes int64) {
	if f.MostSlots == 0 {
		return 0
	}
	s := f.engine.Sizes(f.isGPU)
	for _, layer := range f.layout.Layers {
		state := layer.Kind.State()
		bytes += int64(s.Pages*s.Page)*state.TokenSize()*f.narrow + int64(s.States)*state.SequenceSize()*4
	}
	return bytes
}

// sampling is what a prefill or a decode adds to the cache.
func (f footprint) sampling() (activations, scratch int64) {
	s := f.engine.Sizes(f.isGPU)
	tokens := int64(s.Piece * s.Pieces)
	scratch = 4 * int64(f.engine.Slots) * f.vocabulary
	if f.Entropies {
		scratch *= 2
	}
	for _, layer := range f.layout.Layers {
		scratch = max(scratch, layer.Kind.PagesBytes(f.precision(), arch.PagesSize{Tokens: tokens, Rows: int64(f.engine.Slots)}))
	}
	return 4 * tokens * f.width, scratch
}

// stream is the bytes of a layer's input in training.
func (f footprint) stream() int64 { return 4 * int64(f.learner.Sizes(f.isGPU).Tokens) * f.width }

// keyLists is the bytes of the two arrays that say which keys each block sees.
func (f footprint) keyLists() int64 {
	s := f.learner.Sizes(f.isGPU)
	return 2 * 4 * int64(s.Tokens/s.Block) * int64(s.Keys)
}

// training returns the most that any layer needs, and what the layers that keep their activations hold together.
func (f footprint) training() (most arch.TreeBytes, kept int64) {
	s := f.learner.Sizes(f.isGPU)
	size := arch.TreeSize{Tokens: int64(s.Tokens), Block: int64(s.Block), Keys: int64(s.Keys), Chunks: int64(s.Chunks(s.Tokens))}
	for _, grid := range s.Grids(s.Tokens) {
		size.Places = max(size.Places, int64(grid.Rows*grid.Length))
	}
	for i, layer := range f.layout.Layers {
		bytes := layer.Kind.TreeBytes(f.precision(), size)
		most.Kept = max(most.Kept, bytes.Kept)
		most.ForwardScratch = max(most.ForwardScratch, bytes.ForwardScratch)
		most.BackwardScratch = max(most.BackwardScratch, bytes.BackwardScratch)
		if i >= len(f.layout.Layers)-f.KeptLayers {
			kept += bytes.Kept
		}
	}
	if f.isGPU && f.precision().HasAdapter { // XLA writes out an adapter's operands, since cuBLAS cannot compute them as it reads
		most.BackwardScratch += 4 * size.Tokens * int64(f.config.MLPWidth) * f.narrow
	}
	return most, kept
}

// head returns the scratch of the head in scoring and in training. Slices, which a GPU does without, add copies of the logits.
func (f footprint) head() (scoring, training int64) {
	logits := 4 * int64(f.learner.Sizes(f.isGPU).Chunk) * f.vocabulary
	if f.isGPU {
		return logits * 33 / 32, logits * 3 / 2
	}
	return logits * 17 / 8, logits * 5 / 2
}

func (f footprint) scoring() (activations, scratch int64) {
	layer, _ := f.training()
	if head, _ := f.head(); head > f.stream()+layer.Kept+layer.ForwardScratch {
		return f.keyLists() + f.stream(), head
	}
	return f.keyLists() + 2*f.stream() + layer.Kept, layer.ForwardScratch
}

func (f footprint) update() (activations, scratch int64) {
	layer, kept := f.training()
	_, head := f.head()
	streams := int64(len(f.layout.Layers)+2)*f.stream() - f.parkedInputs(1)
	return f.keyLists() + streams + max(kept, layer.Kept), max(layer.BackwardScratch, head)
}

// parkedInputs is the size of the layers' inputs that wait on the host, while so many are on the device.
func (f footprint) parkedInputs(onDevice int) int64 {
	if !f.ParkInputs {
		return 0
	}
	return int64(len(f.layout.Layers)-onDevice) * f.stream()
}

// phasesOf lists a model's phases beside a helper and a teacher, either of which may be nil,
// and returns what all its devices offload to the host.
func phasesOf(f footprint, helper, teacher *footprint) (phases []Phase, offloaded int64) {
	n := f.count()
	rest := Phase{Weights: n.all * f.narrow, Optimizer: (n.trained + n.critic) * f.optimiserBytes() / f.devices, Cache: f.cache()}
	sampled, sampleScratch := f.sampling()
	if helper != nil {
		rest.Weights += helper.count().all * helper.narrow
		rest.Cache += helper.cache()
		activations, scratch := helper.sampling()
		sampled += activations
		sampleScratch = max(sampleScratch, scratch)
	}
	activations, scratch := f.scoring()
	if teacher != nil {
		rest.Weights += teacher.count().all * teacher.narrow
		if itsActivations, itsScratch := teacher.scoring(); itsActivations+itsScratch > activations+scratch {
			activations, scratch = itsActivations, itsScratch
		}
	}
	if f.ParkOptimizer {
		offloaded = rest.Optimizer
		rest.Optimizer = 0
	}
	add := func(name string, activations, scratch int64) {
		rest.Name, rest.Activations, rest.Scratch = name, activations, scratch
		phases = append(phases, rest)
	}
	if f.MostSlots > 0 {
		add("sampling", sampled, sampleScratch)
	}
	add("scoring", activations, scratch)
	if f.Training == nil {
		return phases, 0
	}

	rest.Cache = 0
	offloaded += f.parkedInputs(0)
	if f.ParkIdle {
		// What has once been offloaded keeps its place on the host, and a critic's update offloads what the policy trains.
		offloaded += rest.Weights - n.policy*f.narrow
		if n.critic > 0 {
			offloaded += n.trained * f.narrow
		}
		rest.Weights = n.policy * f.narrow
	}
	share := 4 * n.trained / f.devices
	var largest int64 // of several devices: a part's gradient before it is summed, and again as it is sent
	if f.devices > 1 {
		largest = 4 * n.largestTrained
	}
	activations, scratch = f.update()
	if f.WholeGradients {
		rest.Gradients = 4 * n.trained
		add("backward", activations, max(scratch, largest+largest/f.devices-activations))
	} else {
		rest.Gradients = share + largest
		add("backward", activations, max(scratch, largest))
	}
	rest.Gradients = share
	if f.ParkOptimizer {
		rest.Optimizer = n.largestTrained * f.optimiserBytes() / f.devices
	}
	add("step", 0, largest/4*f.narrow)
	return phases, offloaded * f.devices
}
