package demo

import (
	"context"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/world"
	"github.com/forage/forage/train/synth"
)

// The folders of ZeroSearch's simulator.
const untunedSimulator, tunedSimulator = "simulator-base", "simulator"

// makeSimulator does nothing unless the run's second model is one of those.
func (d Demo) makeSimulator(ctx context.Context, p plan) error {
	isTuned := p.reinforced.Chat.Model == d.path(tunedSimulator)
	if !isTuned && p.reinforced.Chat.Model != d.path(untunedSimulator) {
		return nil
	}
	d.note("\n   A second tiny model learns the facts that training shows, as a real simulator knows its own from pretraining")
	if err := d.pretrainSimulator(ctx, p); err != nil || !isTuned {
		return err
	}
	d.note("\n   It then learns to simulate the warm start's real searches, as labelled by %s", world.JudgeName)
	return d.tuneSimulator(ctx, p)
}

func (d Demo) pretrainSimulator(ctx context.Context, p plan) error {
	s := p.pretraining
	if err := records.Write(s.Data[0], world.New(lm.Seed(s.Seed)).Facts()); err != nil {
		return err
	}
	if err := d.makeModel(s.Model, s.Seed, world.SimulatorWords); err != nil {
		return err
	}
	return d.train(ctx, d.path(untunedSimulator), s, 100)
}

// tuneSimulator does what forage synth simulator and forage sft would, with the warm start as the policy.
func (d Demo) tuneSimulator(ctx context.Context, p plan) error {
	defer d.Machine.Scope()()
	s := p.reinforced
	files, err := d.Machine.Questions(ctx, s.Data...)
	if err != nil {
		return err
	}
	corpus, err := d.Machine.Corpus(ctx, s, d.path("index"))
	if err != nil {
		return err
	}
	env, err := d.Machine.Agent(ctx, s, corpus.Searcher)
	if err != nil {
		return err
	}
	tasks := rollout.Tasks(files...)
	playing := progress.Start("Playing and judging", len(tasks), "questions")
	pipeline := synth.Pipeline{Settings: s.Synth, Seed: lm.Seed(s.Seed), Label: world.JudgeName, Progress: playing.Done}
	y, err := pipeline.Searches(ctx, tasks, synth.Policy{Env: env}, world.New(pipeline.Seed).Judge(), s.Simulator)
	playing.End()
	if err != nil {
		return err
	}
	d.note("   It has %d of them to learn from", len(y.Kept))
	if err := records.Write(p.simulator.Data[0], y.Kept); err != nil {
		return err
	}
	return d.train(ctx, d.path(tunedSimulator), p.simulator, 100)
}
