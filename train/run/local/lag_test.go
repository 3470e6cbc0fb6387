package local_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/internal/doubles/mockvllm"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/demo"
)

func TestTheDemoLearnsWithALag(t *testing.T) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes minutes: run make acceptance")
	}
	m, dir := newMachine(t, 1), t.TempDir()
	_, err := demo.Demo{Machine: m, Dir: dir}.Run(t.Context(), recipe.Set("steps", 1)) // for its world, warm start and settings
	check(t, err)
	settings := settingsOf(t, m, dir+"/run/config.yaml", "steps=300", "lora.rank=16", "optimizer.learning_rate=1e-3",
		"sampler.adapters="+t.TempDir(), "eval.data="+dir+"/test.jsonl", "eval.temperature=1")
	settings.Sampler.URLs = []string{serveModel(t, m, settings.Model, 128).URL}
	settings.Sampler.Lag = 1
	log := metricsOf(t, trainBy(t, m, settings))
	first, last := log[0], log[len(log)-1]
	t.Logf("exact match was %.2f in the first step, and is %.2f on held-out questions", first["em"], last["eval/em"])
	if last["sampler/lag"] != 1 || last["eval/em"] < max(0.9, first["em"]+0.5) {
		t.Error("the demo fell short")
	}
}

// slowModel computes nothing, and so leaves the cores to the trainer, as another machine would.
func slowModel(delay *atomic.Int64) mockvllm.Model {
	return func(_ context.Context, r mockvllm.Request) (mockvllm.Completion, error) {
		time.Sleep(time.Duration(delay.Load()))
		tokens := make([]int32, r.MaxTokens)
		for i := range tokens {
			tokens[i] = 3 + int32(lm.Seed(r.Seed).Derive(i)%256)
		}
		return mockvllm.Completion{Tokens: tokens, LogProbs: slices.Repeat([]float32{-5}, r.MaxTokens), IsCut: true}, nil
	}
}

// BenchmarkLag times steps with and without sampler.lag, in turns, on a server whose sampling takes as long as the trainer's work.
func BenchmarkLag(b *testing.B) {
	m := newMachine(b, 1)
	var delay atomic.Int64
	server := serveModel(b, m, tinyModel, 1)
	open := server.Open
	// measure returns the seconds of a step, and of its sampling and its training.
	measure := func(lag string) (step, sampling, training float64) {
		const steps = 12
		var published []time.Time
		server.Open = func(adapter string) (mockvllm.Model, error) {
			published = append(published, time.Now())
			if len(published) == 1 { // which is checked against the trainer
				return open(adapter)
			}
			return slowModel(&delay), nil
		}
		settings := tinyRun(b, m, "sampler.urls="+server.URL, "sampler.lag="+lag, "questions=64", "samples=4", "guard.max_gap=0",
			"episode.context=256", "episode.turn_tokens=110", "engine.micro_batch=2048", fmt.Sprint("steps=", steps))
		for _, metrics := range metricsOf(b, trainBy(b, m, settings))[2:] {
			sampling += metrics["seconds/collect"] / (steps - 2)
			training += (metrics["seconds/score"] + metrics["seconds/update"]) / (steps - 2)
		}
		steady := published[2:]
		return steady[len(steady)-1].Sub(steady[0]).Seconds() / float64(len(steady)-1), sampling, training
	}
	_, overhead, training := measure("0")
	const turns = 2
	delay.Store(int64((training - overhead) / turns * float64(time.Second)))
	for b.Loop() {
		waiting, sampling, training := measure("0")
		lagging, _, _ := measure("1")
		b.ReportMetric(sampling, "s/sampling")
		b.ReportMetric(training, "s/training")
		b.ReportMetric(waiting, "s/step")
		b.ReportMetric(lagging, "s/lagging-step")
	}
}
