package engine

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A copy could hide in a new output buffer or in a program's scratch, so both are checked.
func TestTheCacheIsUpdatedInPlace(t *testing.T) {
	d, err := device.Open(t.Context(), plugin.CPU, false, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	config, err := checkpoint.ReadConfig("../../testdata/qwen3/config.json")
	if err != nil {
		t.Fatal(err)
	}
	w := transformer.New(config, config.Vocabulary)
	w.LoadRotary(d, 16384)
	transformer.Copies{w}.Load(device.Group{d}.Team(), (*transformer.Weights).Base, transformer.Untrained(1), dtypes.Float32)
	e := New(d, w, nil, Vocabulary{Bytes: func(int32) []byte { return nil }}, Options{Slots: 16, Context: 16384, DecodeChunk: 4})
	defer e.Close()
	e.WarmUp(lm.Policy)
	addresses := func() (list []uintptr) {
		for _, b := range e.cache.keysValues {
			list = append(list, b.Address())
		}
		return list
	}

	before := addresses()
	if _, err := e.Sample(t.Context(), lm.Request{Context: make([]int32, 100), Seeds: []lm.Seed{1, 2, 3}, MaxTokens: 9, Temperature: 1}, lm.Policy); err != nil {
		t.Fatal(err)
	}
	if after := addresses(); !slices.Equal(after, before) {
		t.Errorf("the cache moved from %x to %x", before, after)
	}
	one, scratch := int64(4*e.cache.keysValues[0].Shape.Size()), e.cache.programs.Scratch()
	for _, name := range []string{"prefill", "fork", "decode"} {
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

func TestAKeptSlotWaitsForItsEpisodeUntilPatienceEnds(t *testing.T) {
	episode := make(chan struct{})
	newRow := func(keep <-chan struct{}, tokens ...int32) *row {
		return &row{job: &job{Request: lm.Request{KeepUntil: keep}}, tokens: tokens}
	}
	s := newSlots(1, 1, time.Hour)
	s.admit([]*row{newRow(episode, 1, 2, 3)})
	s.release(s.all[0])

	stranger := newRow(make(chan struct{}), 9, 9)
	if _, waiting := s.admit([]*row{stranger}); len(waiting) != 1 {
		t.Fatal("a stranger took the slot")
	}
	waves, waiting := s.admit([]*row{stranger, newRow(episode, 1, 2, 3, 4, 5)})
	if len(waiting) != 1 || waiting[0] != stranger || waves[0][0].have != 2 {
		t.Fatalf("the episode came back to %+v", waves)
	}
	s.release(s.all[0])
	s.patience = 0
	if _, waiting := s.admit([]*row{stranger}); len(waiting) != 0 {
		t.Error("the slot was never given up")
	}
	s.release(s.all[0])
	s.patience = time.Hour
	other := newRow(episode, 1, 2)
	if _, waiting := s.admit([]*row{other, newRow(nil, 7, 7)}); len(waiting) != 1 || waiting[0] != other {
		t.Error("a row of no episode was left to wait")
	}
}
