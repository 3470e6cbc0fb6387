package local

import (
	"context"
	"fmt"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A RescoredStep holds the scores of one step's saved episodes.
type RescoredStep struct {
	Step   int
	Scores eval.Rescoring
}

// Rescore scores the episodes that a run has saved, with no model: by the usual metrics, and by the reward hook
// that the overrides name, or else the run's own. It holds one step's episodes at a time.
func (m *Machine) Rescore(ctx context.Context, dir string, overrides ...recipe.Override) (scores []RescoredStep, err error) {
	defer m.Scope()()
	folder, err := rundir.Open(dir)
	if err != nil {
		return nil, err
	}
	inherited := []string{"data", "hooks"}
	if len(recipe.Within(overrides, "reward.command", "reward.url")) == 0 {
		inherited = append(inherited, "reward.command", "reward.url")
	}
	settings, err := m.inherit(folder, overrides, inherited...)
	if err != nil {
		return nil, err
	}
	steps, err := folder.RolloutSteps()
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		return nil, fmt.Errorf("%s has saved no episodes", dir)
	}
	taskOf, err := m.tasksForHook(ctx, settings)
	if err != nil {
		return nil, err
	}
	hook, err := m.openRewardHook(settings)
	if err != nil {
		return nil, err
	}
	done, end := m.options.Progress("Scoring", len(steps))
	defer end()
	for _, step := range steps {
		rescoring, err := rescoreStep(ctx, folder, step, taskOf, hook)
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", step, err)
		}
		scores = append(scores, RescoredStep{step, rescoring})
		done()
	}
	return scores, nil
}

// tasksForHook reads the questions if there is a hook, which is shown their gold documents.
func (m *Machine) tasksForHook(ctx context.Context, settings recipe.Settings) (func(rollout.Record) *rollout.Task, error) {
	type key struct{ id, text string }
	tasks := map[key]*rollout.Task{}
	if settings.Reward.HasHook() {
		files, err := m.Questions(ctx, settings.Data...)
		if err != nil {
			return nil, fmt.Errorf("%w; if the run's questions have moved, give --data", err)
		}
		for _, task := range rollout.Tasks(files...) {
			tasks[key{task.ID, task.Text}] = task
		}
	}
	return func(r rollout.Record) *rollout.Task { return tasks[key{r.ID, r.Question}] }, nil
}

func rescoreStep(
	ctx context.Context, folder *rundir.Run, step int, taskOf func(rollout.Record) *rollout.Task, hook rewardHook,
) (r eval.Rescoring, err error) {
	episodes, err := rundir.ReadRollouts[rollout.Episode](folder, step)
	if err != nil {
		return r, err
	}
	var newReward func(context.Context, rollout.Group) error
	if hook != nil {
		newReward = func(ctx context.Context, group rollout.Group) error { return hook(ctx, step, group) }
	}
	err = r.Add(ctx, episodes, taskOf, newReward)
	return r, err
}
