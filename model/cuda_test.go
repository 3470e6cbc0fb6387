package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/crosscompile"
	"github.com/forage/forage/internal/shareddata"
)

const mib = 1 << 20

// attending names the programs that must call cuDNN.
var attending = []string{"prefill, attention", "decode", "forward, attention", "backward, attention"}

// A printedPlan is what forage plan gives with --json.
type printedPlan struct {
	Pool              Pool
	Phases            []Phase
	Context, Slots    int
	Reference, Critic bool
	MicroBatch        int  `json:"micro_batch"`
	CacheTokens       int  `json:"cache_tokens"`
	KeptLayers        int  `json:"kept_layers"`
	ParkIdle          bool `json:"park_idle"`
	ParkOptimizer     bool `json:"park_optimizer"`
	LoRARank          int  `json:"lora_rank"`
	ChatContext       int  `json:"chat_context"`
	ChatSlots         int  `json:"chat_slots"`
	ChatCacheTokens   int  `json:"chat_cache_tokens"`
}

type cudaCase struct {
	model, helper, gpu, settings string
	everyShape                   bool // compile the smaller programs too, which decide no peak
}

// TestCompilesForH100 takes each plan that forage plan prints through a step on a device that is only
// described. It adds the compiler's scratch to the buffers that are live at every call.
func TestCompilesForH100(t *testing.T) {
	forage := os.Getenv("FORAGE_TEST_CUDA_COMPILE")
	if forage == "" {
		t.Skip("downloads the CUDA compiler: run make cuda-compile")
	}
	compiler, err := crosscompile.Open(t.Context(), "h100", os.Stderr)
	check(t, err)
	compiled := &compilations{compiler: compiler}

	const small, large, short = "Qwen2.5-3B", "Qwen2.5-7B-Instruct", " episode.context=4096 engine.micro_batch=4096"
	cases := map[string]cudaCase{
		"3B, a reference, 64 slots":      {small, "", "h100", "engine.slots=64" + short, true},
		"7B, LoRA, a critic, 64 slots":   {large, "", "h100", "lora.rank=16 credit.estimator=ppo engine.slots=64" + short, false},
		"3B, LoRA, 32 slots, 24 GB":      {small, "", "rtx4090", "lora.rank=16 engine.slots=32" + short, false},
		"7B on 8, a reference, a critic": {large, "", "h100 --devices 8", "credit.estimator=ppo engine.slots=32" + short, false},
		"zerosearch, a 7B simulator":     {small, large, "h100", "recipe=zerosearch", false},
	}
	for _, recipe := range []string{"search-r1", "s3-r1", "stepsearch", "slate", "zerosearch", "searchmaster"} {
		cases[recipe] = cudaCase{model: small, gpu: "h100", settings: "recipe=" + recipe}
	}
	var scratch sync.Map
	t.Run("plans", func(t *testing.T) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scratch.Store(name, c.check(t, c.plan(t, forage), compiled))
			})
		}
	})

	at4096, hasShort := scratch.Load("3B, a reference, 64 slots")
	if at32768, hasLong := scratch.Load("searchmaster"); hasShort && hasLong {
		for _, program := range attending {
			short, long := at4096.(map[string]int64)[program], at32768.(map[string]int64)[program]
			fmt.Printf("%s: %d MiB of scratch at 4,096 tokens, and %d MiB at 32,768\n", program, short/mib, long/mib)
			if short == 0 || long/mib > 8*(short/mib+1) {
				t.Errorf("the scratch of %s grows faster than the length", program)
			}
		}
	}
}

func qwenFolder(t *testing.T, name string) string {
	return shareddata.Path(t, filepath.Join("qwen", name))
}

func (c cudaCase) plan(t *testing.T, forage string) (plan printedPlan) {
	args, settings := append([]string{"plan", "--json", "--model", qwenFolder(t, c.model), "--gpu"}, strings.Fields(c.gpu)...), strings.Fields(c.settings)
	if c.helper != "" {
		settings = append(settings, "chat.model="+qwenFolder(t, c.helper))
	}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	command := exec.CommandContext(t.Context(), forage, args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	check(t, err)
	check(t, json.Unmarshal(output, &plan))
	return plan
}

// check returns the most scratch of each program.
func (c cudaCase) check(t *testing.T, plan printedPlan, compiled *compilations) map[string]int64 {
	architecture := func(name string) Architecture {
		a, err := FindArchitecture(t.Context(), qwenFolder(t, name), nil)
		check(t, err)
		return a
	}
	training := fullTuning()
	training.Reference, training.Critic, training.LoRARank, training.LoRAAlpha = plan.Reference, plan.Critic, plan.LoRARank, 32
	tenants := []Tenant{{Architecture: architecture(c.model), Options: Options{
		Context: plan.Context, Slots: plan.Slots, CacheTokens: plan.CacheTokens, DecodeChunk: 16, MicroBatch: plan.MicroBatch,
		KeptLayers: plan.KeptLayers, ParkIdle: plan.ParkIdle, ParkOptimizer: plan.ParkOptimizer, Training: training,
	}}}
	if c.helper != "" {
		tenants = append(tenants, Tenant{Architecture: architecture(c.helper), Options: Options{
			Context: plan.ChatContext, Slots: plan.ChatSlots, CacheTokens: plan.ChatCacheTokens, DecodeChunk: 16,
		}})
	}

	var listing bytes.Buffer
	peaks, scratch, listed := map[string]int64{}, map[string]int64{}, map[*byte]bool{}
	describeStep(t, plan.Pool.Devices, tenants, func(phase string, call device.Launch) {
		if call.IsRehearsal && !c.everyShape {
			return
		}
		memory, err := compiled.get(call)
		if !call.IsRehearsal {
			peaks[phase] = max(peaks[phase], call.LiveBytes+memory.Scratch)
		}
		if scratch[call.Name] = max(scratch[call.Name], memory.Scratch); listed[&call.StableHLO[0]] {
			return
		}
		listed[&call.StableHLO[0]] = true
		cuDNN := bytes.Count(call.StableHLO, []byte("__cudnn$"))
		if !strings.HasPrefix(call.Name, "zeros") {
			fmt.Fprintf(&listing, "%-44s %14d %12d %6d\n", call.Name, memory.Aliased, memory.Scratch, cuDNN)
		}
		switch attends := slices.Contains(attending, call.Name); {
		case err != nil:
			t.Errorf("%s: %v", call.Name, err)
		case memory.Aliased != call.InPlaceBytes:
			t.Errorf("%s: %d bytes are aliased, of %d that it updates", call.Name, memory.Aliased, call.InPlaceBytes)
		case attends && cuDNN == 0:
			t.Errorf("%s does not call cuDNN", call.Name)
		case (call.Name == "decode" || call.Name == "fork") && memory.Scratch > call.InPlaceBytes/8:
			t.Errorf("%s has %d bytes of scratch, enough to hold a copy of some of the cache", call.Name, memory.Scratch)
		}
	})

	for _, phase := range plan.Phases {
		planned, found := phase.Total(), peaks[phase.Name]
		fmt.Fprintf(&listing, "%-10s planned %5.1f GiB, compiled %5.1f GiB (%+.1f%%)\n", phase.Name, gib(planned), gib(found), 100*float64(planned-found)/float64(found))
		if 10*max(planned-found, found-planned) > found {
			t.Errorf("the plan for %s is more than 10%% off", phase.Name)
		}
	}
	for phase, peak := range peaks {
		if peak > plan.Pool.Bytes {
			t.Errorf("%s needs %.1f GiB, of a pool of %.1f", phase, gib(peak), gib(plan.Pool.Bytes))
		}
	}
	fmt.Printf("\n%s: %+v\n%-44s %14s %12s %6s\n%s", t.Name(), tenants[0].Options, "Program", "bytes in place", "scratch", "cuDNN", &listing)
	return scratch
}

// compilations compiles each text once.
type compilations struct {
	compiler *crosscompile.Compiler
	byText   sync.Map
}

func (c *compilations) get(call device.Launch) (crosscompile.Memory, error) {
	once, _ := c.byText.LoadOrStore(string(call.StableHLO), sync.OnceValues(func() (crosscompile.Memory, error) {
		return c.compiler.Compile(call.StableHLO, call.Devices)
	}))
	return once.(func() (crosscompile.Memory, error))()
}
