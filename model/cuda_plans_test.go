package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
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
	MicroBatch        int   `json:"micro_batch"`
	CacheTokens       int   `json:"cache_tokens"`
	KeptLayers        int   `json:"kept_layers"`
	ParkIdle          bool  `json:"park_idle"`
	ParkOptimizer     bool  `json:"park_optimizer"`
	ParkInputs        bool  `json:"park_inputs"`
	WholeGradients    bool  `json:"whole_gradients"`
	LoRARank          int   `json:"lora_rank"`
	ChatContext       int   `json:"chat_context"`
	ChatSlots         int   `json:"chat_slots"`
	ChatCacheTokens   int   `json:"chat_cache_tokens"`
	SearchBytes       int64 `json:"search_bytes"`
}

type cudaCase struct {
	model, helper, gpu, settings string
	everyShape                   bool // compile the programs that run only before the first step too
}

func (c cudaCase) has(setting string) bool {
	return slices.Contains(strings.Fields(c.settings), setting)
}

func (c cudaCase) target() target {
	return target{strings.Fields(c.gpu)[0], c.has("deterministic=true")}
}

const small, large = "Qwen2.5-3B", "Qwen2.5-7B-Instruct"
const smallHybrid, largeHybrid = "Qwen3.5-4B", "Qwen3.5-9B"

// distilling makes a case's helper its teacher.
const distilling = "teacher.weight=1"

// longestOnEight is the longest context of the larger, fully tuned on eight H100s.
const longestOnEight = 180224

func cudaCases() map[string]cudaCase {
	const short, lora = " episode.context=4096 engine.micro_batch=4096", "lora.rank=16 engine.slots=32"
	longest := fmt.Sprint("recipe=searchmaster episode.context=", longestOnEight)
	cases := map[string]cudaCase{
		"3B, LoRA, 32 slots, 24 GB":        {small, "", "rtx4090", lora, false},
		"3B, LoRA, portable attention":     {small, "", "rtx4090", "engine.attention=portable " + lora, false},
		"3B, LoRA, float32":                {small, "", "h100", "engine.precision=float32 " + lora, false},
		"7B, LoRA, a critic, 64 slots":     {large, "", "a100", "lora.rank=16 credit.estimator=ppo engine.slots=64" + short, false},
		"7B on 8, a reference":             {large, "", "h100 --devices 8", "engine.slots=32" + short, false},
		"7B on 8, a reference, a critic":   {large, "", "h100 --devices 8", "credit.estimator=ppo engine.slots=32" + short, false},
		"zerosearch, a 7B simulator":       {small, large, "h100", "recipe=zerosearch", false},
		"searchmaster, deterministic":      {small, "", "h100", "recipe=searchmaster deterministic=true", false},
		"Qwen3.5-4B, LoRA, 131,072 tokens": {smallHybrid, "", "h100", "lora.rank=16 episode.context=131072", false},
		"Qwen3.5-4B, LoRA, on an A100":     {smallHybrid, "", "a100", lora + short, false},
		"Qwen3.5-4B, LoRA, deterministic":  {smallHybrid, "", "h100", "deterministic=true lora.rank=16 episode.context=131072", false},
		"Qwen3.5-9B on 8":                  {largeHybrid, "", "h100 --devices 8", longest, false},
	}
	cases["search-r1, with E5 on Wikipedia"] = cudaCase{model: small, gpu: "h100", settings: "recipe=search-r1 " + onWikipedia}
	cases["a 7B teacher, entropies"] = cudaCase{small, large, "h100", "recipe=search-r1 reward.show=entropies " + distilling, false}
	for _, recipe := range []string{"search-r1", "s3-r1", "stepsearch", "slate", "zerosearch", "searchmaster"} {
		cases[recipe] = cudaCase{model: small, gpu: "h100", settings: "recipe=" + recipe, everyShape: recipe == "search-r1"}
	}
	return cases
}

// variations are the cases whose cards and kinds of layer and of attention all appear in others.
var variations = []string{
	"3B, LoRA, 32 slots, 24 GB", "7B on 8, a reference", "zerosearch, a 7B simulator", "a 7B teacher, entropies",
	"Qwen3.5-9B on 8", "Qwen3.5-4B, LoRA, on an A100", "Qwen3.5-4B, LoRA, deterministic", "s3-r1", "zerosearch",
}

// testPlans takes each plan that forage plan prints through a step on a device that is only
// described. It adds the compiler's scratch, with cuDNN's workspaces, to the buffers that are live at every call.
func (tools *toolchain) testPlans(t *testing.T) {
	var scratch sync.Map
	t.Run("each", func(t *testing.T) {
		for name, c := range cudaCases() {
			t.Run(name, func(t *testing.T) {
				if testing.Short() && slices.Contains(variations, name) {
					t.Skip("varies another case: run make cuda-compile without -short")
				}
				t.Parallel()
				scratch.Store(name, c.check(t, c.plan(t, tools.forage), tools))
			})
		}
	})

	at5120, hasShort := scratch.Load("search-r1")
	if at32768, hasLong := scratch.Load("searchmaster"); hasShort && hasLong {
		for _, program := range attending {
			short, long := at5120.(map[string]int64)[program], at32768.(map[string]int64)[program]
			fmt.Printf("%s: %d MiB of scratch at 5,120 tokens, and %d MiB at 32,768\n", program, short/mib, long/mib)
			if short == 0 || long/mib > 32768*(short/mib+1)/5120 {
				t.Errorf("the scratch of %s grows faster than the length", program)
			}
		}
	}
}

func isHybrid(name string) bool { return strings.HasPrefix(name, "Qwen3.5") }

// qwenFolder holds a config of a model's shape, which is all that a plan reads.
func qwenFolder(t *testing.T, name string) string {
	shared := `{"model_type": "qwen2", "max_position_embeddings": 32768, "rope_theta": 1e6, `
	if isHybrid(name) {
		shared = `{"model_type": "qwen3_5_text", "max_position_embeddings": 262144, "rope_theta": 1e7, "vocab_size": 248320,
			"num_hidden_layers": 32, "num_attention_heads": 16, "num_key_value_heads": 4, "linear_num_value_heads": 32, `
	}
	own := map[string]string{
		small: `"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
			"num_attention_heads": 16, "num_key_value_heads": 2, "tie_word_embeddings": true}`,
		large: `"vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
			"num_attention_heads": 28, "num_key_value_heads": 4}`,
		smallHybrid: `"hidden_size": 2560, "intermediate_size": 9216, "tie_word_embeddings": true}`,
		largeHybrid: `"hidden_size": 4096, "intermediate_size": 12288}`,
	}
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(shared+own[name]), 0o644))
	return dir
}

func TestThePlansNeedNothingFromOutsideTheProject(t *testing.T) {
	t.Chdir(t.TempDir()) // from where a search for the shared data fails, and does not skip
	for _, name := range []string{small, large} {
		_, err := readArchitecture(qwenFolder(t, name))
		check(t, err)
	}
}

func TestThePlannedShapesAreQwensOwn(t *testing.T) {
	for _, name := range []string{small, large} {
		ours, err := readArchitecture(qwenFolder(t, name))
		check(t, err)
		theirs, err := readArchitecture(shareddata.Path(t, "qwen/"+name))
		check(t, err)
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("%s is %+v, and not %+v", name, theirs, ours)
		}
	}
}

func (c cudaCase) plan(t *testing.T, forage string) (plan printedPlan) {
	args := append([]string{"plan", "--json", "--model", qwenFolder(t, c.model), "--gpu"}, strings.Fields(c.gpu)...)
	settings := strings.Fields(c.settings)
	if c.has(distilling) {
		settings = append(settings, "teacher.model="+qwenFolder(t, c.helper))
	} else if c.helper != "" {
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

func (c cudaCase) tenants(t *testing.T, plan printedPlan) []Tenant {
	architecture := func(name string) Architecture {
		a, err := FindArchitecture(t.Context(), qwenFolder(t, name), nil)
		check(t, err)
		return a
	}
	training := fullTuning()
	training.Reference, training.Critic, training.LoRARank, training.LoRAAlpha = plan.Reference, plan.Critic, plan.LoRARank, 32
	tenants := []Tenant{{Architecture: architecture(c.model), Options: Options{
		Context: plan.Context, Slots: plan.Slots, CacheTokens: plan.CacheTokens, DecodeChunk: 16, MicroBatch: plan.MicroBatch,
		KeptLayers: plan.KeptLayers, ParkIdle: plan.ParkIdle, ParkOptimizer: plan.ParkOptimizer, WholeGradients: plan.WholeGradients,
		ParkInputs: plan.ParkInputs, Training: training,
	}}}
	if c.has("engine.precision=float32") {
		tenants[0].Precision = "float32"
	}
	if c.has("engine.attention=portable") {
		tenants[0].Attention = "portable"
	}
	tenants[0].Entropies = c.has("reward.show=entropies")
	if c.has(distilling) {
		scoring := Options{Context: plan.Context, MicroBatch: plan.MicroBatch}
		tenants = append(tenants, Tenant{Architecture: architecture(c.helper), Options: scoring})
	} else if c.helper != "" {
		tenants = append(tenants, Tenant{Architecture: architecture(c.helper), Options: Options{
			Context: plan.ChatContext, Slots: plan.ChatSlots, CacheTokens: plan.ChatCacheTokens, DecodeChunk: 16,
		}})
	}
	return tenants
}

// check returns the most scratch of each program.
func (c cudaCase) check(t *testing.T, plan printedPlan, tools *toolchain) map[string]int64 {
	tenants, on := c.tenants(t, plan), c.target()
	isPortable := tenants[0].Precision == "float32" || tenants[0].Attention == "portable" || isHybrid(c.model) && on.card != "h100"
	cards := describedCards
	if isHybrid(c.model) {
		cards = []string{on.card} // since the card decides whether cuDNN is called
	}
	var listing bytes.Buffer
	peaks, scratch := map[string]int64{}, map[string]int64{}
	memories := map[*byte]crosscompile.Memory{}
	plan.Pool.Deterministic = on.isDeterministic
	asked := map[*byte]bool{}
	var retriever func(*Device) (search func())
	if plan.SearchBytes > 0 {
		retriever = func(d *Device) func() { return describeRetriever(t, d) }
	}
	describeStepBeside(t, plan.Pool, tenants, retriever, func(phase string, call device.Launch) {
		if !asked[&call.StableHLO[0]] {
			asked[&call.StableHLO[0]] = true
			tools.askOn(t, cards, on.isDeterministic, call)
		}
		if (phase == "loading" || phase == "warm-up") && !c.everyShape {
			return
		}
		memory, isListed := memories[&call.StableHLO[0]]
		var err error
		if !isListed {
			memory, err = tools.compile(on, call)
			memories[&call.StableHLO[0]] = memory
		}
		if !call.IsRehearsal {
			peaks[phase] = max(peaks[phase], call.LiveBytes+memory.Scratch)
		}
		if isListed {
			return
		}
		scratch[call.Name] = max(scratch[call.Name], memory.Scratch)
		cuDNN := bytes.Count(call.StableHLO, []byte("__cudnn$"))
		if !strings.HasPrefix(call.Name, "zeros") {
			fmt.Fprintf(&listing, "%-44s %14d %12d %6d\n", call.Name, memory.Aliased, memory.Scratch, cuDNN)
		}
		switch attends := slices.Contains(attending, call.Name) || call.Name == "encode"; {
		case err != nil:
			t.Errorf("%s: %v", call.Name, err)
		case memory.Aliased != call.InPlaceBytes:
			t.Errorf("%s: %d bytes are aliased, of %d that it updates", call.Name, memory.Aliased, call.InPlaceBytes)
		case attends && (cuDNN == 0) != isPortable:
			t.Errorf("%s calls cuDNN %d times", call.Name, cuDNN)
		case (call.Name == "decode" || call.Name == "fork") && memory.Scratch > call.InPlaceBytes/8:
			t.Errorf("%s has %d bytes of scratch, enough to hold a copy of some of the cache", call.Name, memory.Scratch)
		}
	})

	for _, phase := range plan.Phases {
		planned, found := phase.Total()+plan.SearchBytes, peaks[phase.Name]
		fmt.Fprintf(&listing, "%-10s planned %5.1f GiB, compiled %5.1f GiB (%+.1f%%)\n",
			phase.Name, gib(planned), gib(found), 100*float64(planned-found)/float64(found))
		if 10*max(planned-found, found-planned) > found {
			t.Errorf("the plan for %s is more than 10%% off", phase.Name)
		}
	}
	if planned, found := plan.SearchBytes, peaks["searching"]; planned > 0 {
		fmt.Fprintf(&listing, "%-10s planned %5.2f GiB, compiled %5.2f GiB\n", "searching", gib(planned), gib(found))
		if planned < found || planned > found+found/10 {
			t.Error("the plan for searching is too small, or more than 10% too large")
		}
	}
	for phase, peak := range peaks {
		if peak > plan.Pool.Bytes {
			t.Errorf("%s needs %.1f GiB, of a pool of %.1f", phase, gib(peak), gib(plan.Pool.Bytes))
		}
	}
	fmt.Printf("\n%s: %+v\n%-44s %14s %12s %6s\n%s",
		t.Name(), tenants[0].Options, "Program", "bytes in place", "scratch", "cuDNN", &listing)
	return scratch
}
