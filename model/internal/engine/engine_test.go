package engine

import (
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A copy could hide in a new output buffer or in a program's scratch, so both are checked.
func TestTheCacheIsUpdatedInPlace(t *testing.T) {
	for _, set := range slices.Compact([]cpu.Set{cpu.Portable, cpu.Fastest()}) {
		t.Run(set.String(), func(t *testing.T) { testInPlace(t, device.Kernels{CPU: set}) })
	}
}

func testInPlace(t *testing.T, kernels device.Kernels) {
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	config, err := checkpoint.ReadConfig("../../testdata/qwen3/config.json")
	if err != nil {
		t.Fatal(err)
	}
	w := transformer.New(config, config.Vocabulary)
	w.LoadRotary(d, 16384)
	transformer.Copies{w}.Load(device.Group{d}.Team(kernels), (*transformer.Weights).Base, transformer.Untrained(1), dtypes.Float32)
	vocabulary := Vocabulary{Bytes: func(int32) []byte { return nil }}
	e := New(d, w, nil, vocabulary, Options{Slots: 16, Context: 16384, DecodeChunk: 4, Kernels: kernels})
	defer e.Close()
	e.WarmUp(lm.Policy)
	addresses := func() (list []uintptr) {
		for _, b := range slices.Concat(e.runner.state...) {
			list = append(list, b.Address())
		}
		return list
	}

	before := addresses()
	request := lm.Request{Context: make([]int32, 100), Seeds: []lm.Seed{1, 2, 3}, MaxTokens: 9, Temperature: 1}
	if _, err := e.Sample(t.Context(), request, lm.Policy); err != nil {
		t.Fatal(err)
	}
	if after := addresses(); !slices.Equal(after, before) {
		t.Errorf("the cache moved from %x to %x", before, after)
	}
	one, scratch := int64(4*e.runner.state[0][0].Shape.Size()), e.runner.programs.Scratch()
	for _, name := range []string{"prefill, attention", "fork", "decode"} {
		if bytes := scratch[name]; bytes == 0 || bytes > one/4 {
			t.Errorf("%s has %d bytes of scratch, beside cache buffers of %d", name, bytes, one)
		}
	}
}

func TestStopStringsAreFoundAcrossAndInsideTokens(t *testing.T) {
	pieces := []string{"<", "</", "search", ">", ">\n", "x</search>y", "a", "b", "", "end"}
	table := newStopTable(Vocabulary{Bytes: func(id int32) []byte { return []byte(pieces[id]) }, EndTokens: []int32{9}}, len(pieces))
	if _, err := table.start([]string{"another set"}); err != nil {
		t.Fatal(err)
	}
	start, err := table.start([]string{"</search>", "aab"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		tokens []int32
		want   int8
	}{
		{[]int32{1, 2, 3}, endedByString},
		{[]int32{0, 1, 2, 4}, endedByString},
		{[]int32{5}, endedByString},
		{[]int32{6, 6, 6, 7}, endedByString},
		{[]int32{1, 8, 2, 3}, endedByString},
		{[]int32{1, 2, 9}, endedByToken},
		{[]int32{0, 2, 3}, start},
	} {
		if got := table.follow(start, c.tokens); got != c.want {
			t.Errorf("%v leads to state %d, want %d", c.tokens, got, c.want)
		}
	}
}
