package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

func TestTheDemoLearnsWithALag(t *testing.T) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes minutes: run make acceptance")
	}
	s := &session{ctx: t.Context(), kind: plugin.CPU}
	defer s.unwind(0)
	d := demo{s, filepath.Join(t.TempDir(), "demo")}
	p, err := d.plan([]recipe.Override{
		recipe.Set("lora.rank", 16), recipe.Set("optimizer.learning_rate", 1e-3), recipe.Set("sampler.adapters", t.TempDir()),
		recipe.Set("eval.data", []string{d.path("test.jsonl")}), recipe.Set("eval.temperature", 1),
	})
	check(t, err)
	check(t, d.warmUp(p))
	p.reinforced.Model, err = checkpointOf(d.path("warm"))
	check(t, err)
	p.reinforced.Sampler.URLs, p.reinforced.Sampler.Lag = []string{serveModel(t, s, p.reinforced.Model, 128).URL}, 1
	check(t, d.reinforce(p, d.path("run")))

	log := metricsOf(t, d.path("run"))
	first, last := log[0], log[len(log)-1]
	t.Logf("exact match was %.2f in the first step, and is %.2f on held-out questions", first["em"], last["eval/em"])
	if last["sampler/lag"] != 1 || last["eval/em"] < max(0.9, first["em"]+0.5) {
		t.Error("the demo fell short")
	}
}

// A slowServer computes nothing, and so leaves the cores to the trainer, as another machine would.
type slowServer struct{ delay *atomic.Int64 }

func (s slowServer) Sample(_ context.Context, r lm.Request) ([]lm.Completion, error) {
	time.Sleep(time.Duration(s.delay.Load()))
	c := lm.Completion{Finish: lm.TokenLimit, LogProbs: slices.Repeat([]float32{-5}, r.MaxTokens)}
	for i := range r.MaxTokens {
		c.Tokens = append(c.Tokens, 3+int32(r.Seeds[0].Derive(i)%256))
	}
	return []lm.Completion{c}, nil
}

// BenchmarkLag times steps with and without sampler.lag, in turns, on a server whose sampling takes as long as the trainer's work.
func BenchmarkLag(b *testing.B) {
	s := &session{ctx: b.Context(), kind: plugin.CPU}
	defer s.unwind(0)
	var delay atomic.Int64
	server := serveModel(b, s, tinyModel, 1)
	open := server.Open

	// run returns the seconds of a step, and of its sampling and its training.
	run := func(lag string) (step, sampling, training float64) {
		const steps = 12
		var published []time.Time
		server.Open = func(adapter string) (lm.Sampler, error) {
			published = append(published, time.Now())
			if len(published) == 1 { // which is checked against the trainer
				return open(adapter)
			}
			return slowServer{&delay}, nil
		}
		dir := filepath.Join(b.TempDir(), "run")
		settings := tinyRun(b, s, "sampler.urls="+server.URL, "sampler.lag="+lag, "questions=64", "samples=4", "guard.max_gap=0",
			"episode.context=256", "episode.turn_tokens=110", "engine.micro_batch=2048")
		settings.Steps = steps
		_, err := s.startRun(settings, dir, steps)
		check(b, err)
		for _, m := range metricsOf(b, dir)[2:] {
			sampling += m["seconds/collect"] / (steps - 2)
			training += (m["seconds/score"] + m["seconds/update"]) / (steps - 2)
		}
		steady := published[2:]
		return steady[len(steady)-1].Sub(steady[0]).Seconds() / float64(len(steady)-1), sampling, training
	}
	_, overhead, training := run("0")
	const turns = 2
	delay.Store(int64((training - overhead) / turns * float64(time.Second)))
	for b.Loop() {
		waiting, sampling, training := run("0")
		lagging, _, _ := run("1")
		b.ReportMetric(sampling, "s/sampling")
		b.ReportMetric(training, "s/training")
		b.ReportMetric(waiting, "s/step")
		b.ReportMetric(lagging, "s/lagging-step")
	}
}
