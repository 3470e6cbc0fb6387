package model

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/crosscompile"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// TestQwenCompilesForH100 takes Qwen2.5-3B, at the default sizes for a GPU, through loading
// and warm-up on a device that is only described, and compiles each program that this meets.
func TestQwenCompilesForH100(t *testing.T) {
	if os.Getenv("FORAGE_TEST_CUDA_COMPILE") == "" {
		t.Skip("downloads the CUDA compiler: run make cuda-compile")
	}
	const mib, qwenTokens, cardBytes = 1 << 20, 151665, 80 << 30
	config, err := checkpoint.ReadConfig(filepath.Join(shareddata.Path(t, "qwen/Qwen2.5-3B"), checkpoint.ConfigFile))
	check(t, err)
	compiler, err := crosscompile.Open(t.Context(), "h100", os.Stderr)
	check(t, err)

	for _, training := range []*Training{fullTuning(), {LoRARank: 16, LoRAAlpha: 32, Critic: true}} {
		fmt.Printf("\n%-52s %10s %10s %10s %10s\n", fmt.Sprintf("LoRA rank %d; MiB", training.LoRARank), "arguments", "in place", "aliased", "scratch")
		var mostScratch int64
		d := device.Describe(func(source device.Source) {
			memory, err := compiler.Compile(source.StableHLO)
			if err != nil {
				t.Errorf("%s: %v", source.Name, err)
			}
			fmt.Printf("%-52s %10d %10d %10d %10d\n", source.Name, memory.Arguments/mib, source.InPlaceBytes/mib, memory.Aliased/mib, memory.Scratch/mib)
			if mostScratch = max(mostScratch, memory.Scratch); memory.Aliased != source.InPlaceBytes {
				t.Errorf("%s: %d bytes are aliased, of %d that it updates", source.Name, memory.Aliased, source.InPlaceBytes)
			}
			if (source.Name == "decode" || source.Name == "fork") && memory.Scratch > source.InPlaceBytes/8 {
				t.Errorf("%s has %d bytes of scratch, enough to hold a copy of some of the cache", source.Name, memory.Scratch)
			}
		})
		stored := func(spec checkpoint.Spec) *device.Buffer {
			return d.UploadBytes(nil, shapes.Make(dtypes.BFloat16, spec.Dims...))
		}
		options := Options{Context: 4096, Slots: 32, DecodeChunk: 16, MicroBatch: 4096, Training: training}
		m, err := load(&Device{device: d}, find(t, fixture("qwen2")), transformer.New(config, qwenTokens), stored, d.Programs(), options)
		check(t, err)
		check(t, m.WarmUpSampling())
		check(t, m.WarmUpFrozen())
		check(t, m.WarmUpTraining(lm.Objective{Entropy: 0.001, KL: 0.001, KLEstimator: lm.K3}))
		m.Close()

		peak := d.Usage().PeakBytes
		fmt.Printf("At most %.1f GiB of buffers and %.1f GiB of scratch\n", float64(peak)/(1<<30), float64(mostScratch)/(1<<30))
		if peak+mostScratch > cardBytes*9/10 {
			t.Error("that is over nine tenths of the card")
		}
	}
}
