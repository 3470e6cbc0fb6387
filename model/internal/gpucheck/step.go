package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/internal/workload"
	"github.com/forage/forage/model/lm"
)

// step compiles a step of search-r1, and takes it twice: to time it, and to time each of its programs.
func (c *check) step() error {
	start := time.Now()
	dir, err := c.weights(c.size)
	if err != nil {
		return err
	}
	m, err := c.loadForStep(dir)
	if err != nil {
		return err
	}
	defer m.Close()
	o := m.plan.Options
	fmt.Printf("Drawn and loaded in %.0f s, into a pool of %.1f GiB, ", time.Since(start).Seconds(), gib(m.pool.Bytes))
	fmt.Printf("with %d slots, a cache of %d tokens, micro-batches of %d and %d layers kept.\n\n",
		o.Slots, o.CacheTokens, o.MicroBatch, o.KeptLayers)

	episodes, estimate, err := c.episodesForStep(m)
	if err != nil {
		return err
	}
	if err := c.compileStep(m.Model, episodes); err != nil {
		return err
	}
	fmt.Printf("\n| %d episodes, in seconds | Sampling | Scoring | Update |\n|---|---|---|---|\n", len(episodes))
	fmt.Printf("| estimated | %.2f | %.2f | %.2f |\n", estimate.Decode+estimate.Prefill, estimate.Score, estimate.Update)
	if err := c.takeStep("measured", m.Model, episodes); err != nil {
		return err
	}
	c.profile.IsTiming.Store(true)
	defer c.profile.IsTiming.Store(false)
	if err := c.takeStep("with a wait for each program", m.Model, episodes); err != nil {
		return err
	}
	fmt.Printf("\nThe plan's peak is %.2f GiB.\n", gib(m.plan.Peak().Total()))
	c.reportMemory()
	c.reportPrograms()
	return nil
}

// episodesForStep takes fewer questions on a slow card.
func (c *check) episodesForStep(m loaded) (episodes []lm.Sequence, estimate model.StepSeconds, err error) {
	const mostSeconds = 30
	for number := range c.size.questions * workload.Samples {
		episodes = append(episodes, workload.Episode(number, c.size.shrink))
	}
	for {
		all := [][]lm.Sequence{episodes}
		estimate, _, err = model.Estimate(c.device, m.pool, m.tenant, model.StepWork{Sampled: all, Scored: all, Updates: all})
		seconds := estimate.Decode + estimate.Prefill + estimate.Score + estimate.Update
		if err != nil || seconds <= mostSeconds || len(episodes) == workload.Samples {
			return episodes, estimate, err
		}
		episodes = episodes[:len(episodes)/2]
	}
}

// compileStep trains before there is a cache, which leaves XLA's tuner the room that a run's warm-up does.
// That warm-up itself would take longer, for shapes that this step does not have.
func (c *check) compileStep(m *model.Model, episodes []lm.Sequence) error {
	batch := slices.Clone(episodes)
	if err := c.score(m, batch); err != nil {
		return err
	}
	if err := c.update(m, batch); err != nil {
		return err
	}
	if err := m.WarmUpSampling(); err != nil {
		return err
	}
	c.reportPrograms()
	c.reportMemory()
	return nil
}

// loadForStep tunes the whole model where that fits, and otherwise an adapter.
func (c *check) loadForStep(dir string) (loaded, error) {
	o := model.Options{Context: workload.Context / c.size.shrink, DecodeChunk: 16, Training: training()}
	o.Training.Reference = true
	if c.size.shrink > 1 {
		o.MicroBatch = o.Context
	}
	m, err := c.load(dir, o, 512/c.size.shrink)
	if _, isRefused := errors.AsType[*model.NoRoomError](err); !isRefused {
		return m, err
	}
	fmt.Printf("With LoRA, since %v.\n\n", err)
	o.Training.LoRARank, o.Training.LoRAAlpha = 16, 32
	return c.load(dir, o, 512/c.size.shrink)
}

// takeStep prints each phase's time as soon as it has it.
func (c *check) takeStep(name string, m *model.Model, episodes []lm.Sequence) error {
	batch := make([]lm.Sequence, len(episodes))
	sample := func() error {
		return lockstep.Each(c.ctx, len(batch), func(ctx context.Context, i int) (err error) {
			batch[i], err = workload.Play(ctx, m, episodes[i], lm.Seed(i))
			return err
		})
	}
	score := func() error { return c.score(m, batch) }
	update := func() error { return c.update(m, batch) }
	fmt.Printf("| %s |", name)
	defer fmt.Println()
	for _, phase := range []func() error{sample, score, update} {
		start := time.Now()
		if err := phase(); err != nil {
			return err
		}
		fmt.Printf(" %.2f |", time.Since(start).Seconds())
	}
	return nil
}

// score gives a batch the reference's log-probabilities.
func (c *check) score(m *model.Model, batch []lm.Sequence) error {
	reference, err := m.Score(c.ctx, batch, lm.Reference, 1)
	for i, logProbs := range reference {
		batch[i].Targets = slices.Clone(batch[i].Targets)
		for j, logProb := range logProbs {
			batch[i].Targets[j].ReferenceLogProb = logProb
		}
	}
	return err
}

func (c *check) update(m *model.Model, batch []lm.Sequence) error {
	objective := lm.Objective{OnPolicy: true, ClipLow: 0.2, ClipHigh: 0.2, Entropy: 0.001, KL: 0.001, KLEstimator: lm.K3}
	update, err := m.Update(c.ctx, batch, objective, 1e-6)
	if err == nil && !(update.GradientNorm > 0) {
		return fmt.Errorf("the gradient's norm is %g", update.GradientNorm)
	}
	return err
}

func (c *check) reportMemory() {
	fmt.Printf("\nSo far, buffers have held at most %.2f GiB. ", gib(c.device.PeakBytes()))
	pool, err := c.first.Pool()
	if err != nil {
		fmt.Println("The allocator gives no figures:", err)
		return
	}
	fmt.Printf("With scratch and XLA's tuner, the allocator's peak is %.2f GiB, of %.2f.\n", gib(pool.PeakBytes), gib(pool.LimitBytes))
}

func (c *check) reportPrograms() {
	fmt.Println("\n| Program | Shapes | Compiling, s | Runs | Running, s |\n|---|---|---|---|---|")
	for _, cost := range c.profile.Costs() {
		if cost.Compiling >= time.Second/2 || cost.Running >= time.Millisecond {
			fmt.Printf("| %s | %d | %.1f | %d | %.3f |\n",
				cost.Name, cost.Shapes, cost.Compiling.Seconds(), cost.Runs, cost.Running.Seconds())
		}
	}
}
