package learner

import (
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

func TestNoProgramHoldsLogitsForAWholeMicroBatch(t *testing.T) {
	const tokens, vocabulary = 32768, 151936
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	config, err := checkpoint.ReadConfig("../../testdata/qwen3/config.json")
	if err != nil {
		t.Fatal(err)
	}
	config.Vocabulary = vocabulary
	w, group := transformer.Copies{transformer.New(config, vocabulary)}, device.Group{d}
	zeros := func(loader *device.Programs, spec checkpoint.Spec) *device.Buffer {
		return loader.Zeros(shapes.Make(dtypes.Float32, spec.Dims...))
	}
	w[0].LoadRotary(d, 512)
	team := group.Team(device.Kernels{})
	w.Load(team, (*transformer.Weights).Base, zeros, dtypes.Float32)

	l, opt := New(group, Options{Context: 512, MicroBatch: tokens}), NewOptimiser(team, w, zeros, Rule{})
	l.team.Rehearse(func() {
		head := headBackward(opt, lm.Objective{Entropy: 0.1})
		l.train(opt, w[0].EveryLayer(), []*pack{dummy(tokens, tokens, nil)}, head, func(*report) {})
	})
	scratch := l.team.Members[0].Scratch()
	if scratch["head backward, clipped + entropy"] == 0 {
		t.Fatalf("the head is not among %v", scratch)
	}
	for name, bytes := range scratch {
		if bytes > 4*tokens*vocabulary/4 {
			t.Errorf("%s takes %d MiB, over a quarter of one array of all the logits", name, bytes>>20)
		}
	}
}
