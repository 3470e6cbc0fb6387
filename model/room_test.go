package model

import (
	"reflect"
	"testing"

	"github.com/forage/forage/model/lm"
)

func TestKeepingAndOffloadingChangeNoBit(t *testing.T) {
	want := readExpected(t, "qwen3")
	type outcome struct {
		policy, critic named
		reference      []float32
		samples        [2][]lm.Completion
	}
	train := func(o Options) (got outcome, idleBytes int64) {
		d := testDevice(t, false)
		before := d.group[0].Usage().Bytes
		o.Training = fullTuning()
		o.Training.Critic = true
		m, other := openOn(t, d, fixture("qwen3"), o), openOn(t, d, fixture("qwen2"), Options{})
		for range 2 {
			for i, sampler := range []*Model{m, other} {
				got.samples[i] = sample(t, sampler, lm.Request{Context: text(1, 9), Seeds: []lm.Seed{1}, MaxTokens: 5, Temperature: 1})
			}
			got.reference = score(t, m, lm.Reference, 1, want.Batch...)
			valued := lm.Sequence{Tokens: text(2, 9), Targets: []lm.Target{{Position: 4, Weight: 1, Return: 1}}}
			_, err := m.UpdateValues(t.Context(), []lm.Sequence{valued}, 1, 0.01)
			check(t, err)
			update(t, m, want, 0.01)
		}
		got.policy, got.critic = masters(m), criticMasters(m)
		return got, d.group[0].Usage().Bytes - before
	}
	plain, plainBytes := train(Options{})
	for _, o := range []Options{{KeptLayers: 1, ParkIdle: true, ParkInputs: true}, {KeptLayers: 2, ParkOptimizer: true}} {
		if got, bytes := train(o); !reflect.DeepEqual(got, plain) || bytes >= plainBytes*3/4 {
			t.Errorf("%+v: same results: %v; %d bytes left on the device, and %d with nothing offloaded",
				o, reflect.DeepEqual(got, plain), bytes, plainBytes)
		}
	}
}

func TestAnUpdateGivesTheCacheBack(t *testing.T) {
	d := testDevice(t, false)
	m := openOn(t, d, fixture("qwen3"), Options{Slots: 8, Training: fullTuning()})
	loaded := d.group[0].Usage().Bytes
	_, err := m.Sample(t.Context(), lm.Request{Context: text(1, 9), Seeds: []lm.Seed{1}, MaxTokens: 5})
	check(t, err)
	cache := d.group[0].Usage().Bytes - loaded
	update(t, m, readExpected(t, "qwen3"), 0.01)
	if left := d.group[0].Usage().Bytes - loaded; cache <= 0 || left > cache/4 { // the table of stops stays
		t.Errorf("sampling took %d bytes, of which %d are still held", cache, left)
	}
}
