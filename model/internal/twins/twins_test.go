package twins

import (
	"strings"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/ops"
)

func TestRoundingPassesAndEachFaultIsNamed(t *testing.T) {
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	heads := Heads{Count: 4, KVCount: 2, Dim: 16}
	for _, set := range cpu.Available() {
		if err := Compare(d, device.Kernels{CPU: set}, heads); err != nil {
			t.Errorf("%s: %v", set, err)
		}
	}

	offByOne := func(isDecoding bool) functions {
		return functions{own.linear, own.tree, func(q, k, v *Node, cache ops.Cache, at ops.Pages) (*Node, ops.Cache) {
			if isDecoding == (q.Shape().Dim(0) == at.Starts.Shape().Dim(0)) {
				at.Starts = MaxScalar(AddScalar(at.Starts, -1), 0)
			}
			return own.paged(q, k, v, cache, at)
		}}
	}
	noKeyGradient, noWeightGradient := own, own
	noKeyGradient.tree = func(q, k, v, visible, ends *Node) *Node { return own.tree(q, StopGradient(k), v, visible, ends) }
	noWeightGradient.linear = func(x, weight *Node) *Node { return own.linear(x, StopGradient(weight)) }
	faults := map[string]functions{"a product": noWeightGradient, "decoding": offByOne(true), "prefill": offByOne(false), "training": noKeyGradient}
	for want, faulty := range faults {
		if err := compare(d, device.Kernels{}, faulty, heads); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a fault in %s gave %v", want, err)
		}
	}
}
