package bench

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/forage/forage/bench/internal/work"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
)

func deviceKind() string { return cmp.Or(os.Getenv("FORAGE_TEST_DEVICE"), "cpu") }

func check(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func tokens(seed, count int) []int32 { return work.Tokens(seed, count, work.SmolLM2.Vocabulary) }

// load makes a model of SmolLM2-135M's shape, with this many layers.
func load(b *testing.B, layers int, o model.Options) *model.Model {
	dir, shape := b.TempDir(), work.SmolLM2
	shape.Layers = layers
	check(b, shape.Write(dir))
	m, release, err := work.Load(b.Context(), deviceKind(), dir, o)
	check(b, err)
	b.Cleanup(release)
	return m
}

// perSecond times some work, after one call that compiles it. Each call has a number of its own,
// from which to make tokens that are not cached.
func perSecond(b *testing.B, tokensACall int, do func(call int)) {
	do(0)
	for call := 1; b.Loop(); call++ {
		do(call)
	}
	b.ReportMetric(float64(tokensACall*b.N)/b.Elapsed().Seconds(), "tokens/s")
}

func repeat(b *testing.B, run func() error, release func(), err error) {
	check(b, err)
	defer release()
	for b.Loop() {
		check(b, run())
	}
}

// BenchmarkPrefill times a prompt of 1,024 tokens, to its first sampled token.
func BenchmarkPrefill(b *testing.B) {
	m := load(b, 30, model.Options{Context: 2048})
	perSecond(b, 1024, func(call int) {
		_, err := m.Sample(b.Context(), lm.Request{Context: tokens(call, 1024), Seeds: work.Seeds(1), MaxTokens: 1})
		check(b, err)
	})
}

// BenchmarkJob times Forage's side of each comparison with a peer.
func BenchmarkJob(b *testing.B) {
	shape, jobs := work.Jobs(deviceKind())
	dir := b.TempDir()
	check(b, shape.Write(dir))
	for _, job := range jobs {
		b.Run(job.Name, func(b *testing.B) {
			job.Model = dir
			run, release, err := job.Prepare(b.Context())
			repeat(b, run, release, err)
		})
	}
}

// BenchmarkLoss times the loss and its gradient over 2,048 positions, at Qwen2.5-0.5B's head.
func BenchmarkLoss(b *testing.B) {
	job := work.Job{Device: deviceKind(), Loss: work.Loss{Positions: 2048, Vocabulary: work.Qwen.Vocabulary, Width: 896}}
	if job.Device == "cuda" {
		job.Loss.Positions *= 2 // for one whole chunk
	}
	for name, form := range map[string]work.LossForm{
		"GRPO/chunked": {},
		"GRPO/plain":   {Plain: true},
		"PPO/chunked":  {Critic: true},
		"PPO/plain":    {Plain: true, Critic: true},
	} {
		b.Run(name, func(b *testing.B) {
			run, release, err := job.PrepareLoss(b.Context(), form)
			repeat(b, run, release, err)
		})
	}
}

// BenchmarkStart times loading, compiling every program of the sampler, and a first token.
func BenchmarkStart(b *testing.B) {
	for _, layers := range []int{6, 30} {
		b.Run(fmt.Sprint(layers, " layers"), func(b *testing.B) {
			dir, shape := b.TempDir(), work.SmolLM2
			shape.Layers = layers
			check(b, shape.Write(dir))
			for b.Loop() {
				m, release, err := work.Load(b.Context(), deviceKind(), dir, model.Options{Context: 2048, Slots: 16})
				check(b, err)
				check(b, m.WarmUpSampling())
				_, err = m.Sample(b.Context(), lm.Request{Context: tokens(1, 16), Seeds: work.Seeds(1), MaxTokens: 1})
				check(b, err)
				release()
			}
		})
	}
}
