package model

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/lm"
)

// XLA alone compiles such a call without a word.
func (tools *toolchain) testThatCuDNNRefusesUnevenGroups(t *testing.T) {
	for heads, isRefused := range map[int]bool{6: false, 7: true} {
		var launch device.Launch
		d := device.Describe(1, func(l device.Launch) { launch = l })[0]
		array := func(tokens, heads int) *device.Buffer {
			return d.UploadBytes(nil, shapes.Make(dtypes.BFloat16, 4, tokens, heads, 64))
		}
		call := d.Programs(device.Kernels{CuDNN: true}).Call("attention")
		q, keys, lengths := call.Read(array(1, heads)), call.Read(array(128, 2)), call.Read(device.Upload(d, make([]int32, 4)))
		call.Eval(func(*graph.Graph) *graph.Node {
			return device.CuDNN{}.Infer(q.Node, keys.Node, keys.Node, lengths.Node)
		})
		for _, card := range describedCards {
			_, err := tools.compile(target{card: card}, launch)
			if (err != nil) != isRefused || isRefused && !strings.Contains(err.Error(), "cuDNN refuses") {
				t.Errorf("%d heads over 2, on the %s: %v", heads, card, err)
			}
		}
	}
}

// The Qwen3 fixture has the heads of the demo's model.
func (tools *toolchain) testTheDemosGraphs(t *testing.T) {
	options := Options{Context: 96, Slots: 128, DecodeChunk: 12, MicroBatch: 2048, Training: fullTuning()}
	demo := Tenant{Architecture: find(t, fixture("qwen3")).Architecture, Options: options}
	describeStep(t, Pool{}, []Tenant{demo}, func(_ string, call device.Launch) { tools.askOn(t, describedCards, false, call) })
}

// dump has XLA write what it makes of a program in a step of search-r1, and returns the function that reads one of those files.
func (tools *toolchain) dump(t *testing.T, program string) (Tenant, device.Launch, func(pattern string) string) {
	c := cudaCases()["search-r1"]
	plan := c.plan(t, tools.forage)
	tenants := c.tenants(t, plan)
	var last device.Launch
	describeStep(t, plan.Pool, tenants, func(_ string, call device.Launch) {
		if call.Name == program {
			last = call
		}
	})
	return tenants[0], last, tools.dumpOf(t, last)
}

func (tools *toolchain) dumpOf(t *testing.T, call device.Launch) (read func(pattern string) string) {
	dir := t.TempDir()
	check(t, tools.compilers["h100"].Dump(call.StableHLO, dir))
	return func(pattern string) string {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		if err != nil || len(paths) != 1 {
			t.Fatalf("XLA wrote %q for %s (%v)", paths, pattern, err)
		}
		text, err := os.ReadFile(paths[0])
		check(t, err)
		return string(text)
	}
}

// cuBLAS reads a bias as numbers of its result's type, but XLA would hand it one in bfloat16 for a result in float32.
func (tools *toolchain) testThatNoWideProductAddsABias(t *testing.T) {
	options := Options{Context: 128, Slots: 2, DecodeChunk: 8, MicroBatch: 512, Precision: "bfloat16", Training: fullTuning()}
	allBiased := Tenant{Architecture: find(t, fixture("llama")).Architecture, Options: options}
	programs := map[string]device.Launch{}
	describeStep(t, Pool{}, []Tenant{allBiased}, func(_ string, call device.Launch) { programs[call.Name] = call })
	product := regexp.MustCompile(`= \((\w+)\[.*"__cublas.*"epilogue":"(\w+)"`)
	for _, name := range []string{"forward, attention", "prefill, attention", "decode"} {
		kinds := map[string]int{}
		for _, found := range product.FindAllStringSubmatch(tools.dumpOf(t, programs[name])("*after_optimizations.txt"), -1) {
			kinds[found[1]+" "+found[2]]++
		}
		if len(kinds) == 0 || kinds["f32 BIAS"] > 0 {
			t.Errorf("%s: cuBLAS's products, by result and epilogue, are %v", name, kinds)
		}
	}
}

func (tools *toolchain) testThatProductsAddTheirGradients(t *testing.T) {
	tenant, _, dumped := tools.dump(t, "backward, attention")
	_, entry, _ := strings.Cut(dumped("*after_optimizations.txt"), "\nENTRY")
	width, mlp := tenant.config.Width, tenant.config.MLPWidth
	writer := regexp.MustCompile(fmt.Sprintf(`= \(?(?:f32|bf16)\[(?:%d,%d|%[2]d,%[1]d)\].* (?:fusion|custom-call)\(.*`, width, mlp))
	writers := writer.FindAllString(entry, -1)
	overwrites := func(instruction string) bool { return !strings.Contains(instruction, `"beta":1`) }
	if len(writers) != 3 || slices.ContainsFunc(writers, overwrites) {
		t.Errorf("the gradients of the MLP's three matrices are written by %q", writers)
	}
}

func (tools *toolchain) testTheDecodeLoop(t *testing.T) {
	tenant, decode, dumped := tools.dump(t, "decode")
	config := tenant.config

	outer, inner := thunksOfTheLoop(dumped("*thunk_sequence_after_thunk_passes.txt"))
	if !maps.Equal(outer, map[string]int{"kCommandBuffer": 1}) || inner["kCuDnn"] != config.Layers {
		t.Errorf("the loop's body has %v, and within those %v", outer, inner)
	}

	// A scatter is in place, and each is the root of a fusion.
	arrays := 2 * config.Layers
	writers := writersOf(dumped("*after_optimizations.txt"), int(decode.InPlaceBytes)/2/arrays)
	if !maps.Equal(writers, map[string]int{"scatter": arrays, "fusion": arrays}) {
		t.Errorf("the cache's %d arrays, or others of their size, are written by %v", arrays, writers)
	}
}

// thunksOfTheLoop counts by kind the thunks that XLA lists for a loop's body, and those that are nested in them.
func thunksOfTheLoop(sequence string) (outer, inner map[string]int) {
	_, body, _ := strings.Cut(sequence, "body:\n")
	thunks := regexp.MustCompile(`(?m)^( +)\d+: (k\w+)`).FindAllStringSubmatch(body, -1)
	outer, inner = map[string]int{}, map[string]int{}
	for _, thunk := range thunks {
		if indent, kind := thunk[1], thunk[2]; indent == thunks[0][1] {
			outer[kind]++
		} else {
			inner[kind]++
		}
	}
	return outer, inner
}

// writersOf counts by opcode the instructions whose result is a new bfloat16 array of so many numbers.
func writersOf(hlo string, size int) map[string]int {
	writers := map[string]int{}
	for _, instruction := range regexp.MustCompile(`= bf16\[([\d,]+)\]\S* ([a-z-]+)\(`).FindAllStringSubmatch(hlo, -1) {
		numbers, opcode := 1, instruction[2]
		for dim := range strings.SplitSeq(instruction[1], ",") {
			length, _ := strconv.Atoi(dim)
			numbers *= length
		}
		if numbers == size && !slices.Contains([]string{"parameter", "get-tuple-element", "bitcast"}, opcode) {
			writers[opcode]++
		}
	}
	return writers
}

// A plan knows nothing of the kind of loss, so none may need more scratch than the usual one.
func (tools *toolchain) testEveryLoss(t *testing.T) {
	c := cudaCases()["search-r1"]
	plan := c.plan(t, tools.forage)
	var last device.Launch
	d := &Device{group: device.Describe(1, func(call device.Launch) {
		if strings.HasPrefix(call.Name, "head backward") {
			last = call
		}
	})}
	d.group[0].Name = plan.Pool.Name
	m, scratch := loadDescribed(t, d, c.tenants(t, plan)[0]), map[string]int64{}
	batch := []lm.Sequence{predicting(make([]int32, 1025), 1)}
	for _, kind := range kernels.LossKinds() {
		_, err := m.Update(t.Context(), batch, lm.Objective{Kind: kind, Entropy: 0.001, KL: 0.001, KLEstimator: lm.K3}, 1e-6)
		check(t, err)
		memory, err := tools.compile(c.target(), last)
		if err != nil || !strings.Contains(last.Name, kind) {
			t.Fatalf("%s: compiling %s gave %v", kind, last.Name, err)
		}
		scratch[kind] = memory.Scratch
	}
	for kind, bytes := range scratch {
		fmt.Printf("The head with the loss %s: %d MiB of scratch\n", kind, bytes/mib)
		if bytes > scratch["clipped"]+mib {
			t.Errorf("%s needs more than the plan counts", kind)
		}
	}
}
