package demo

import (
	"context"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// compare scores the warm start, the trained model, and that model with searches that find nothing.
func (d Demo) compare(ctx context.Context, s recipe.Settings) (Result, error) {
	files, err := d.Machine.Questions(ctx, d.path("test.jsonl"))
	if err != nil {
		return Result{}, err
	}
	corpus, err := d.Machine.Corpus(ctx, s, d.path("index"))
	if err != nil {
		return Result{}, err
	}
	// The teacher tosses coins, so greedy decoding of the warm start scores anything from 0.1
	// to 0.3 on a hair's difference. Sampling measures the policy itself.
	s.Eval.Temperature = s.Temperature
	s.Eval.Samples = 1
	job := eval.Job{Settings: s.Eval, Mode: eval.Agent, Seed: lm.Seed(s.Seed)}
	tasks := rollout.Tasks(files...)
	scoring := progress.Start("Scoring", 3*len(tasks), "answers")
	defer scoring.End()
	job.Done = scoring.Done
	score := func(model string) (*rollout.Env, eval.Result, error) {
		s.Model = d.path(model)
		env, err := d.Machine.Agent(ctx, s, corpus.Searcher)
		if err != nil {
			return nil, eval.Result{}, err
		}
		result, err := job.Run(ctx, env, tasks)
		return env, result, err
	}
	_, before, err := score("warm")
	if err != nil {
		return Result{}, err
	}
	env, after, err := score("run")
	if err != nil {
		return Result{}, err
	}
	env.Searcher = eval.Empty{}
	blind, err := job.Run(ctx, env, tasks)
	if err != nil {
		return Result{}, err
	}
	shown := firstPutRight(before.Attempts, after.Attempts)
	return Result{
		Before: before, After: after, WithoutSearch: blind, Corpus: corpus, Steps: s.Steps,
		Example:       after.Attempts[shown].Task,
		ExampleBefore: transcript(before.Attempts[shown], env.Tokenizer),
		ExampleAfter:  transcript(after.Attempts[shown], env.Tokenizer),
	}, nil
}

// firstPutRight returns 0 if no question of two hops was.
func firstPutRight(before, after []rollout.Attempt) int {
	for i, a := range after {
		if len(a.Task.Hops) == 2 && reward.Score(a, reward.ExactMatch) > reward.Score(before[i], reward.ExactMatch) {
			return i
		}
	}
	return 0
}

func transcript(a rollout.Attempt, tokenizer lm.Tokenizer) (text string) {
	for _, turn := range a.Turns() {
		text += " " + turn.Text + "\n"
		if turn.Observation != nil {
			text += "     " + tokenizer.Decode(turn.Observation) + "\n"
		}
	}
	return text
}
