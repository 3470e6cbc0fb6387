package model

import (
	"math"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// tanhLayer is a kind that nothing else knows of. It has tensors of its own, and keeps no state.
type tanhLayer struct{ width int }

func (tanhLayer) Name() string      { return "tanh" }
func (tanhLayer) State() arch.State { return arch.State{} }

func (l tanhLayer) Tensors() []checkpoint.Spec {
	return []checkpoint.Spec{{Name: "mix.weight", Dims: []int{l.width, l.width}}}
}

func (tanhLayer) OverTree(t arch.Tensors, x *graph.Node, _ arch.Tree) *graph.Node {
	return graph.Add(x, graph.Tanh(graph.MulScalar(ops.Widen(t.Linear("mix", x)), 10)))
}

func (l tanhLayer) OverPages(t arch.Tensors, x *graph.Node, _ []*graph.Node, _ arch.Rows) (*graph.Node, []*graph.Node) {
	return l.OverTree(t, x, arch.Tree{}), nil
}

func (tanhLayer) TreeBytes(arch.Precision, arch.TreeSize) arch.TreeBytes { return arch.TreeBytes{} }
func (tanhLayer) Work(arch.Precision) arch.Work                          { return arch.Work{} }
func (tanhLayer) PagesBytes(arch.Precision, arch.PagesSize) int64        { return 0 }

func TestAnotherKindOfLayerIsLoadedSampledTrainedAndPlanned(t *testing.T) {
	c, d := find(t, fixture("qwen3")), testDevice(t, false)
	attention, tanh := arch.Layers(c.config)[0], tanhLayer{c.config.Width}
	layout := transformer.OfKinds(c.config, []arch.Kind{tanh, attention, tanh, attention, tanh}, c.config.Vocabulary)
	training := fullTuning()
	training.AdamW.WeightDecay, training.Reference = 0, false
	options := Options{Context: 128, Precision: "float32", Slots: 3, Training: training}
	before := d.group[0].Usage().Bytes
	m, err := load(d, c, layout, transformer.Untrained(1), options)
	check(t, err)
	defer m.Close()
	assertSamplerAgreesWithTrainer(t, m, 1e-4)

	f := newFootprint(Tenant{Architecture: c.Architecture, Options: options, MostSlots: 3}, Pool{IsGPU: d.IsGPU()})
	f.layout = layout
	phases, _ := phasesOf(f, nil, nil)
	const tables = 128*16*4 + 128*288 + 4 // of rotations and of stop states, and the device's rank
	if planned, held := phases[0].Weights+phases[0].Optimizer+phases[0].Cache, d.group[0].Usage().Bytes-before-tables; planned != held {
		t.Errorf("planned %d bytes, and %d are held", planned, held)
	}

	// Adam's first step moves each weight by the rate, against its gradient.
	const rate = 1e-6
	batch, objective := []lm.Sequence{predicting(text(1, 40), 1)}, lm.Objective{Likelihood: true}
	gradient, _ := gradients(t, m, batch, objective)
	var expected, gain float64
	for _, values := range gradient {
		for _, value := range values {
			expected += rate * math.Abs(float64(value))
		}
	}
	old := score(t, m, lm.Policy, 1, batch...)
	_, err = m.Update(t.Context(), batch, objective, rate)
	check(t, err)
	for i, logProb := range score(t, m, lm.Policy, 1, batch...) {
		gain += float64(logProb - old[i])
	}
	if math.Abs(gain/expected-1) > 0.05 || slices.Max(gradient["model.layers.0.mix.weight"]) == 0 {
		t.Errorf("a step gained %g, where its gradient promised %g", gain, expected)
	}
}
