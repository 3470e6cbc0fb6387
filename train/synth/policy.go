package synth

import (
	"context"

	"github.com/forage/forage/internal/memo"
	"github.com/forage/forage/train/rollout"
)

// A Policy is a model at play, and where what it did is kept.
type Policy struct {
	Env      *rollout.Env
	Cache    string // a folder, or ""
	Identity string // tells the model and the corpus from all others that may share the cache
}

// playCached plays a task n times, unless the cache has it, and returns what read takes from each attempt.
func playCached[T any](
	ctx context.Context, p Pipeline, policy Policy, task *rollout.Task, purpose string, n int, read func(rollout.Attempt) T,
) ([]T, error) {
	seed := p.Seed.Derive(purpose, task.Text)
	// A new field of the protocol is left out of its JSON while it is unset, so that stored entries are still found.
	key := []any{policy.Identity, policy.Env.Protocol, policy.Env.Temperature, task.Text, task.Answers, seed, n}
	if policy.Env.PromptFromData {
		key = append(key, task.Prompt)
	}
	if policy.Env.Kind == rollout.Native {
		key = append(key, rollout.Native, policy.Env.ParallelCalls, policy.Env.ToolSchemas())
	}
	taken, _, err := memo.Do(policy.Cache, key, func() (taken []T, err error) {
		group, err := policy.Env.Play(ctx, task, seed, n)
		if err != nil {
			return nil, err
		}
		for _, a := range group {
			taken = append(taken, read(a))
		}
		return taken, nil
	})
	return taken, err
}
