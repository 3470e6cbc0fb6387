package bench

import (
	"syscall"
	"testing"

	"github.com/forage/forage/bench/internal/work"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
)

// BenchmarkLongEpisode samples the end of one episode of 131,072 tokens with a tiny Qwen3.5, and trains on it.
// Run it alone, since it compares the growth of the whole process with the plan.
func BenchmarkLongEpisode(b *testing.B) {
	const context, sampled = 131072, 64
	shape := work.Qwen35
	shape.Vocabulary, shape.Width, shape.MLPWidth = 512, 128, 256
	shape.Heads, shape.KVHeads, shape.HeadDim = 2, 1, 32
	shape.Recurrence = work.Recurrence{KeyHeads: 2, ValueHeads: 4, KeyDim: 32, ValueDim: 32}
	dir := b.TempDir()
	check(b, shape.Write(dir))
	options := model.Options{Context: context, Slots: 1, Training: work.Training()}
	m, plan, release, err := work.LoadWithPlan(b.Context(), deviceKind(), dir, options)
	check(b, err)
	defer release()
	check(b, m.WarmUpSampling())
	check(b, m.WarmUpTraining(lm.Objective{OnPolicy: true}))
	before := peakResidentBytes(b)

	for b.Loop() {
		prompt := work.Tokens(1, context-sampled, shape.Vocabulary)
		ends, err := m.Sample(b.Context(), lm.Request{Context: prompt, Seeds: work.Seeds(1), MaxTokens: sampled, Temperature: 1})
		check(b, err)
		update, err := m.Update(b.Context(), []lm.Sequence{work.Sequence(prompt, ends[0].Tokens, 1)}, lm.Objective{OnPolicy: true}, 1e-6)
		check(b, err)
		gap := float32(0)
		for i, logProb := range update.LogProbs[0] {
			gap = max(gap, logProb-ends[0].LogProbs[i], ends[0].LogProbs[i]-logProb)
		}
		b.ReportMetric(float64(gap), "gap")
	}
	grown, planned := peakResidentBytes(b)-before, plan.Peak().Total()
	b.ReportMetric(float64(grown)/(1<<20), "grown-MiB")
	b.ReportMetric(float64(planned)/(1<<20), "planned-MiB")
	if grown > planned {
		b.Errorf("the process grew by %d bytes, and the plan has %d", grown, planned)
	}
}

func peakResidentBytes(b *testing.B) int64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Maxrss << 10
}
