package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/model/internal/cards"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
)

// Options says how a model is run. Only Context is required. Apart from Precision and
// Training they change speed and memory, and not results.
type Options struct {
	Context         int    // the longest sequence, in tokens
	Precision       string // of products: float32, or bfloat16, the default on a GPU
	Slots           int    // sequences sampled at once; 1 by default
	CacheTokens     int    // that the sampler's cache holds, never less than Context; by default a whole context for each slot
	DecodeChunk     int    // tokens sampled between chances to start a new sequence; 8 by default
	MicroBatch      int    // the most tokens scored or trained at once; never less than Context
	NoPrefixSharing bool   // score and train each sequence alone, even where they share a prefix
	Attention       string // cudnn, portable or auto, the default: cudnn wherever it applies
	Kernels         string // of a CPU: portable, avx2, avx512, avx512_bf16, amx or auto, the default: the fastest that it runs
	Entropies       bool   // completions also have their tokens' entropies, which takes another pass over the logits

	// Fit chooses these.
	KeptLayers    int  // whose activations wait for the backward pass; the others are computed again
	ParkIdle      bool // an update offloads the device's other weights to host memory
	ParkOptimizer bool // master weights and moments are offloaded to host memory between steps
	ParkInputs    bool // each layer's input is offloaded to host memory until the backward pass needs it
	// WholeGradients has each of several devices keep a whole gradient, so that they exchange them once an update,
	// and not after every layer of every micro-batch.
	WholeGradients bool

	Training *Training // nil for a model that is only sampled and scored
}

// settled is Options, checked and with every default filled in.
type settled struct {
	dtype   dtypes.DType
	engine  engine.Options
	learner learner.Options
}

func (o Options) settle(c checkpoint.Config, on Pool) (s settled, err error) {
	if o.Precision == "" && on.IsGPU {
		o.Precision = "bfloat16"
	}
	if s.dtype, err = parsePrecision(cmp.Or(o.Precision, "float32")); err != nil {
		return s, err
	}
	canFuse := on.IsGPU && device.CuDNNTakes(s.dtype, c.HeadDim, cards.IsHopper(on.Name))
	switch {
	case s.dtype == dtypes.Float16:
		return s, errors.New("float16 overflows in training: set engine.precision to bfloat16 or float32")
	case o.Context < 2:
		return s, fmt.Errorf("the context must be at least 2 tokens, and is %d", o.Context)
	case o.Slots < 0 || o.CacheTokens < 0 || o.DecodeChunk < 0:
		return s, errors.New("engine.slots, engine.cache_tokens and engine.decode_chunk must not be negative")
	case !slices.Contains([]string{"", "auto", "cudnn", "portable"}, o.Attention):
		return s, fmt.Errorf("unknown attention %q: set engine.attention to auto, cudnn or portable", o.Attention)
	case o.Attention == "cudnn" && !canFuse:
		return s, errors.New("engine.attention=cudnn needs a GPU, bfloat16, and a head_dim that is a multiple of 8 up to 128, " +
			"or 256 on an H100 or H200: use auto")
	}
	kernels := device.Kernels{CuDNN: canFuse && o.Attention != "portable"}
	if kernels.CPU, err = chooseKernels(o.Kernels, on.IsGPU); err != nil {
		return s, err
	}
	s.engine = engine.Options{
		Slots: cmp.Or(o.Slots, 1), CacheTokens: o.CacheTokens, Context: o.Context, DecodeChunk: cmp.Or(o.DecodeChunk, 8), Kernels: kernels,
	}
	s.learner = learner.Options{
		Context: o.Context, MicroBatch: max(o.MicroBatch, o.Context), KeptLayers: o.KeptLayers,
		NoPrefixSharing: o.NoPrefixSharing, WholeGradients: o.WholeGradients, Kernels: kernels,
	}
	s.engine.Entropies = o.Entropies
	s.learner.OffloadsInputs = o.ParkInputs
	s.engine.IsRecurrent = slices.Contains(c.IsRecurrent, true)
	s.learner.IsRecurrent = s.engine.IsRecurrent
	return s, nil
}

func chooseKernels(name string, isGPU bool) (cpu.Set, error) {
	switch {
	case !isGPU:
		return cpu.Choose(cmp.Or(name, "auto"))
	case name != "" && name != "auto" && name != "portable":
		return cpu.Portable, fmt.Errorf("a GPU cannot run the %s kernels, which are for CPUs: set engine.kernels=auto", name)
	}
	return cpu.Portable, nil
}

func parsePrecision(name string) (dtypes.DType, error) {
	switch name {
	case "float32":
		return dtypes.Float32, nil
	case "bfloat16":
		return dtypes.BFloat16, nil
	case "float16":
		return dtypes.Float16, nil
	}
	return dtypes.InvalidDType, fmt.Errorf("unknown precision %q: use float32 or bfloat16", name)
}
