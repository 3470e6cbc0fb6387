package selfcheck

import (
	"math"
	"strings"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/doubles/mockcudnn"
	"github.com/forage/forage/internal/ops"
)

func TestRoundingPassesAndEachFaultIsNamed(t *testing.T) {
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	heads := Heads{Count: 4, KVCount: 2, Dim: 16}
	for _, set := range cpu.Available() {
		if err := Compare(d, device.Kernels{CPU: set}, heads, ForLanguage); err != nil {
			t.Errorf("%s: %v", set, err)
		}
	}

	offByOne := func(isDecoding bool) functions {
		faulty := own
		faulty.paged = func(q, k, v *Node, cache ops.Cache, at ops.Pages) (*Node, ops.Cache) {
			if isDecoding == (q.Shape().Dim(0) == at.Starts.Shape().Dim(0)) {
				at.Starts = MaxScalar(AddScalar(at.Starts, -1), 0)
			}
			return own.paged(q, k, v, cache, at)
		}
		return faulty
	}
	noKeyGradient, noWeightGradient := own, own
	noKeyGradient.tree = func(q, k, v, visible, ends *Node) *Node { return own.tree(q, StopGradient(k), v, visible, ends) }
	noWeightGradient.linear = func(x, weight *Node) *Node { return own.linear(x, StopGradient(weight)) }
	faults := map[string]functions{
		"a product": noWeightGradient,
		"decoding":  offByOne(true),
		"prefill":   offByOne(false),
		"training":  noKeyGradient,
	}
	for want, faulty := range faults {
		if err := compare(d, device.Kernels{}, faulty, heads, ForLanguage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a fault in %s gave %v", want, err)
		}
	}
}

func TestCuDNNIsTriedOnTheInputsThatGiveNaN(t *testing.T) {
	d, err := device.Open(device.WithInstruments(t.Context(), device.Instruments{StandIn: mockcudnn.StandIn()}), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	cuDNN, heads := device.Kernels{CuDNN: true}, Heads{Count: 2, KVCount: 1, Dim: 16}
	if err := Compare(d, cuDNN, heads, ForLanguage); err != nil {
		t.Error(err)
	}

	// This is 0 unless a score is below −88, where the exponential of its negative overflows.
	overflow := func(q, k *Node) *Node {
		scores := DivScalar(Einsum("qhd,skd->qhsk", ops.Widen(q), ops.Widen(k)), math.Sqrt(float64(heads.Dim)))
		reciprocal := Exp(Neg(ReduceAllMin(scores)))
		return StopGradient(ConvertDType(Where(IsFinite(reciprocal), ZerosLike(reciprocal), reciprocal), q.DType()))
	}
	inBlocks, inRows := own, own
	inBlocks.tree = func(q, k, v, visible, ends *Node) *Node { return Add(own.tree(q, k, v, visible, ends), overflow(q, k)) }
	inRows.paths = func(q, k, v *Node, paths ops.Paths) *Node { return Add(own.paths(q, k, v, paths), overflow(q, k)) }
	for want, faulty := range map[string]functions{"training on several trees": inBlocks, "training on causal rows": inRows} {
		if err := compare(d, cuDNN, faulty, heads, ForLanguage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a fault in %s gave %v", want, err)
		}
	}
}

func TestAnEncodersAttentionIsCheckedUnderBothMasks(t *testing.T) {
	d, err := device.Open(device.WithInstruments(t.Context(), device.Instruments{StandIn: mockcudnn.StandIn()}), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	cuDNN, heads := device.Kernels{CuDNN: true}, Heads{Count: 2, KVCount: 1, Dim: 16}
	if err := Compare(d, cuDNN, heads, ForEncoding); err != nil {
		t.Error(err)
	}
	for _, isCausal := range []bool{false, true} {
		faulty := own
		faulty.texts = func(q, k, v *Node, texts ops.Texts) *Node {
			texts.IsCausal = isCausal
			return own.texts(q, k, v, texts)
		}
		if err := compare(d, cuDNN, faulty, heads, ForEncoding); err == nil || !strings.Contains(err.Error(), "encoding") {
			t.Errorf("always the same mask gave %v", err)
		}
	}
}
