package model

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
)

// qwen3B has the shape of Qwen2.5-3B, whose card gives 3.09 billion parameters.
var qwen3B = Architecture{checkpoint.Config{
	Vocabulary: 151936, Width: 2048, MLPWidth: 11008, Layers: 36, Heads: 16, KVHeads: 2, HeadDim: 128,
	TiedHead: true, QKVBias: true, Frequencies: make([]float32, 64),
}}

func gpuOf(gib int64) Pool { return Pool{Name: "card", IsGPU: true, Bytes: gib << 30} }

func trained(t Training) Tenant {
	return Tenant{Architecture: qwen3B, Options: Options{Context: 4096, DecodeChunk: 8, Training: &t}, MostSlots: 1024}
}

func TestAPlanGivesUpSpeedOnlyAsItMust(t *testing.T) {
	type choice struct {
		slots, microBatch, kept int
		idle, optimiser         bool
	}
	for gib, want := range map[int64]choice{
		133: {1024, 16384, 36, false, false},
		75:  {752, 4096, 36, false, false},
		66:  {504, 4096, 20, false, false},
		58:  {272, 4096, 11, true, false},
		40:  {768, 4096, 36, false, true},
		23:  {288, 4096, 13, true, true},
	} {
		plan, err := Fit(gpuOf(gib), trained(Training{Reference: true}), nil)
		check(t, err)
		o := plan.Options
		if got := (choice{o.Slots, o.MicroBatch, o.KeptLayers, o.ParkIdle, o.ParkOptimizer}); got != want || plan.Peak().Total() > gib<<30 {
			t.Errorf("in %d GiB: got %+v and a peak of %d, want %+v", gib, got, plan.Peak().Total(), want)
		}
		if weights := plan.Phases[0].Weights; weights != 2*2*3_085_938_688 {
			t.Errorf("two copies in bfloat16 take %d bytes", weights)
		}
	}
}

func TestWhatCannotFitIsRefusedWithAdviceThatWorks(t *testing.T) {
	manySlots, long := trained(Training{LoRARank: 16}), trained(Training{LoRARank: 16})
	manySlots.Slots, long.Context = 1024, 131072
	smallHost := gpuOf(40)
	smallHost.HostBytes = 16 << 30
	for _, c := range []struct {
		pool        Pool
		tenant      Tenant
		why, advice string
	}{
		{gpuOf(16), trained(Training{Reference: true}), "GiB of the card", "set lora.rank=16"},
		{smallHost, trained(Training{Reference: true}), "where 16.0 GiB is free", "set lora.rank=16"},
		{gpuOf(21), manySlots, "scoring needs", "set engine.slots=0, to have them chosen"},
		{gpuOf(22), long, "backward needs", "set episode.context=32768"},
	} {
		_, err := Fit(c.pool, c.tenant, nil)
		refusal, isRefused := errors.AsType[*NoRoomError](err)
		if !isRefused || !strings.Contains(err.Error(), c.why) || !slices.Contains(refusal.Advice, c.advice) {
			t.Errorf("got %v, want %q and %q", err, c.why, c.advice)
		}
	}
	if plan, err := Fit(Pool{Bytes: 1 << 30}, trained(Training{}), nil); err != nil || plan.Options.KeptLayers != 0 {
		t.Errorf("a small CPU got %+v and %v", plan.Options, err)
	}
}

// The compiler's scratch is left to TestCUDAWithoutACard.
func TestAPlanCountsTheBuffersThatAStepHolds(t *testing.T) {
	helper := &Tenant{Architecture: qwen3B, Options: Options{Context: 2048, DecodeChunk: 8}}
	for name, c := range map[string]struct {
		gib      int64
		training Training
		helper   *Tenant
		teacher  *Architecture
	}{
		"all offloaded": {30, Training{Reference: true, Critic: true}, helper, nil},
		"LoRA":          {21, Training{LoRARank: 16, Critic: true}, nil, nil},
		"a teacher":     {30, Training{}, nil, &qwen3B},
	} {
		policy := trained(c.training)
		policy.Teacher = c.teacher
		plan, err := Fit(gpuOf(c.gib), policy, c.helper)
		check(t, err)
		tenants := []Tenant{{Architecture: qwen3B, Options: plan.Options}}
		if c.helper != nil {
			tenants = append(tenants, Tenant{Architecture: qwen3B, Options: plan.Helper})
		}
		if c.teacher != nil {
			tenants = append(tenants, Tenant{Architecture: *c.teacher, Options: plan.Teacher})
		}
		peaks := map[string]int64{}
		describeStep(t, gpuOf(c.gib), tenants, func(phase string, call device.Launch) {
			if !call.IsRehearsal {
				peaks[phase] = max(peaks[phase], call.LiveBytes)
			}
		})
		most := int64(0)
		for _, phase := range plan.Phases {
			planned, held := phase.Total()-phase.Scratch, peaks[phase.Name]
			most = max(most, held)
			if 50*max(planned-held, held-planned) > held {
				t.Errorf("%s, %s: planned %d bytes, and held %d", name, phase.Name, planned, held)
			}
		}
		if tried := peaks["warm-up"]; tried < most/100*99 || max(tried, peaks["loading"]) > most/100*101 {
			t.Errorf("%s: loading held %d bytes and the warm-up %d, where a step holds %d", name, peaks["loading"], tried, most)
		}
	}
}

func TestTheSlotsAndTheCacheFollowEachOther(t *testing.T) {
	const aSlot = 1005 // 1,100 of 5,120 tokens, at a context of 4,096, and an eighth left free
	for name, c := range map[string]struct{ slots, cache, wantSlots, wantCache int }{
		"a cache that is set":            {0, 100 * aSlot, 96, 100 * aSlot},
		"a cache of less than a context": {0, 10, 4, 4096},
		"few slots that are set":         {10, 0, 10, 10 * 4096},
		"both set":                       {64, 8192, 64, 8192},
	} {
		tenant := trained(Training{Reference: true})
		tenant.Slots, tenant.CacheTokens = c.slots, c.cache
		plan, err := Fit(gpuOf(75), tenant, nil)
		check(t, err)
		if o := plan.Options; o.Slots != c.wantSlots || o.CacheTokens != c.wantCache {
			t.Errorf("%s: got %d slots and %d tokens, want %d and %d", name, o.Slots, o.CacheTokens, c.wantSlots, c.wantCache)
		}
	}
}

func TestALongEpisodesInputsWaitOnTheHost(t *testing.T) {
	tenant := trained(Training{LoRARank: 16})
	tenant.Context = 131072
	plan, err := Fit(gpuOf(40), tenant, nil)
	check(t, err)
	if inputs := int64(36 * 131072 * 2048 * 4); !plan.Options.ParkInputs || plan.ParkedBytes != inputs {
		t.Fatalf("%d bytes are offloaded, under %+v", plan.ParkedBytes, plan.Options)
	}
	var held int64
	describeStep(t, gpuOf(40), []Tenant{{Architecture: qwen3B, Options: plan.Options}}, func(phase string, call device.Launch) {
		if phase == "backward" && !call.IsRehearsal {
			held = max(held, call.LiveBytes)
		}
	})
	if planned := plan.Phases[2].Total() - plan.Phases[2].Scratch; 20*max(planned-held, held-planned) > held {
		t.Errorf("planned %d bytes for the backward pass, and it held %d", planned, held)
	}
}

func TestTheLongestContextOfThePapersQwen35(t *testing.T) {
	a, err := readArchitecture(qwenFolder(t, largeHybrid))
	check(t, err)
	pool, err := CardPool("h100")
	check(t, err)
	pool.Devices = 8
	for context, fits := range map[int]bool{longestOnEight: true, longestOnEight + 16384: false} {
		tenant := trained(Training{Reference: true})
		tenant.Architecture, tenant.Context = a, context
		if _, err := Fit(pool, tenant, nil); (err == nil) != fits {
			t.Errorf("%d tokens gave %v", context, err)
		}
	}
}
