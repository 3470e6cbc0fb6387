package main

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/forage/forage/bench/internal/peak"
	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/bench/internal/work"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
)

const forage = "Forage"

// A limit is a device's peak FLOP/s and bytes a second. A card's is what its maker states for dense bfloat16, and a CPU's is measured.
type limit struct {
	name             string
	flops, bandwidth float64
}

// limits are matched in order against the card's name.
var limits = []limit{
	{"H100 PCIe", 756e12, 2.0e12}, {"H100 NVL", 835e12, 3.9e12}, {"H100", 989e12, 3.35e12},
	{"H200 NVL", 835e12, 4.8e12}, {"H200", 989e12, 4.8e12},
	{"A100-SXM4-80GB", 312e12, 2.04e12}, {"A100 80GB PCIe", 312e12, 1.94e12}, {"A100", 312e12, 1.56e12},
	{"L40S", 362e12, 0.864e12}, {"RTX 4090", 165e12, 1.01e12},
}

// A report is printed as it grows, so that a run that is cut short still tells something.
type report struct {
	shape    work.Shape
	limit    limit // zero for an unknown device
	peers    map[string]string
	ratios   map[string]float64
	failures []error
}

func newReport(shape work.Shape) *report {
	r := &report{shape: shape, peers: map[string]string{}, ratios: map[string]float64{}}
	name := plugin.Kind(*device).Describe()
	if *device == "cpu" {
		name = fmt.Sprintf("%s, %d cores, with the %s kernels", plugin.Processor(), runtime.GOMAXPROCS(0), cpu.Fastest())
		r.limit = limit{name, peak.FLOPs(*precision == "bfloat16"), peak.Bandwidth()}
		debug.FreeOSMemory()
	} else if i := slices.IndexFunc(limits, func(l limit) bool { return strings.Contains(name, l.name) }); i >= 0 {
		r.limit = limits[i]
	}
	fmt.Printf("%s with random weights, in %s, on %s.\n", shape.Name, *precision, name)
	if r.limit.flops > 0 {
		fmt.Printf("Its peak is %.0f GFLOP/s, and it reads %.1f GB/s.\n", r.limit.flops/1e9, r.limit.bandwidth/1e9)
	}
	fmt.Printf("Medians of %d turns, with the least and the most.\n\n", *rounds)
	fmt.Println("| Job | With | Seconds | Over Forage's | Rate | Peak GB | Since ready | Ready after |\n|---|---|---|---|---|---|---|---|")
	return r
}

func (r *report) add(job work.Job, workers []*race.Worker) {
	for _, w := range workers {
		over := ""
		if ours := workers[0]; w != ours && ours.Name == forage {
			ratios := w.Over(ours)
			over = race.Spread(ratios)
			if best, isKnown := r.ratios[job.Name]; !isKnown || race.Median(ratios) < best {
				r.ratios[job.Name] = math.Round(100*race.Median(ratios)) / 100
			}
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %.2f | %.2f | %.0f s |\n", job.Name, w.Name, race.Spread(w.Seconds), over,
			r.rate(job, race.Median(w.Seconds)), float64(w.PeakBytes)/1e9, float64(w.PeakBytes-w.ReadyBytes)/1e9, w.Ready)
	}
}

func (r *report) rate(job work.Job, seconds float64) string {
	var parts []string
	switch job.Name {
	case work.Decode:
		parts = append(parts, fmt.Sprintf("%.0f tokens/s", float64(len(job.Groups)*job.Groups[0].Episodes[0][0].Sampled)/seconds))
	case work.Backward:
		parts = append(parts, fmt.Sprintf("%.0f tokens/s", float64(len(job.Groups[0].Prompt))/seconds))
	}
	if r.limit.flops > 0 {
		parts = append(parts, fmt.Sprintf("%.0f%% of the peak", 100*job.FLOPs(r.shape)/seconds/r.limit.flops))
	}
	if r.limit.bandwidth > 0 && job.Name == work.Decode {
		parts = append(parts, fmt.Sprintf("%.0f%% of the bandwidth", 100*job.DecodeBytes(r.shape)/seconds/r.limit.bandwidth))
	}
	return strings.Join(parts, ", ")
}

func (r *report) finish() {
	fmt.Println()
	for _, peer := range slices.Sorted(maps.Keys(r.peers)) {
		fmt.Println("-", peer, r.peers[peer])
	}
	for _, failure := range r.failures {
		fmt.Println("- Failed:", failure)
	}
	fmt.Println()
}
