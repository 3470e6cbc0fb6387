package local

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/hook"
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
	settings, err := m.settingsToRescore(folder, overrides)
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
	spell, err := spellerFor(settings, folder)
	if err != nil {
		return nil, err
	}
	hook, err := m.openRewardHook(settings, spell)
	if err != nil {
		return nil, err
	}
	done, end := m.options.Progress("Scoring", len(steps))
	defer end()
	for _, step := range steps {
		rescoring := eval.Rescoring{Match: settings.Reward.Match, BuiltIn: settings.RestoreBuiltInRewards}
		if err := rescoreStep(ctx, &rescoring, folder, step, taskOf, hook); err != nil {
			return nil, fmt.Errorf("step %d: %w", step, err)
		}
		scores = append(scores, RescoredStep{step, rescoring})
		done()
	}
	return scores, nil
}

// spellerFor reads the run's vocabulary if a hook is to be shown tokens.
func spellerFor(s recipe.Settings, folder *rundir.Run) (func(token int32) []byte, error) {
	if !s.Reward.Show.Has(hook.Tokens) {
		return nil, nil
	}
	spellings, err := folder.Tokens()
	return func(token int32) []byte {
		if token < 0 || int(token) >= len(spellings) {
			return nil
		}
		return spellings[token]
	}, err
}

// settingsToRescore takes the run's built-in rewards, and its hook unless the user names one.
func (m *Machine) settingsToRescore(folder *rundir.Run, user []recipe.Override) (recipe.Settings, error) {
	inherited := slices.DeleteFunc(recipe.Keys(), func(key string) bool { return !strings.HasPrefix(key, "reward.") })
	if hook := []string{"reward.command", "reward.url"}; len(recipe.Within(user, hook...)) > 0 {
		inherited = slices.DeleteFunc(inherited, func(key string) bool { return slices.Contains(hook, key) })
	}
	method, err := methodOf(folder)
	if err != nil {
		return recipe.Settings{}, err
	}
	if slices.Contains(recipe.Names(), method) {
		inherited = append(inherited, "recipe")
	}
	return m.inherit(folder, user, append(inherited, "data", "columns", "skip_bad_rows", "hooks")...)
}

// tasksForHook reads the questions if there is a hook, which is shown their gold documents.
func (m *Machine) tasksForHook(ctx context.Context, settings recipe.Settings) (func(rollout.Record) *rollout.Task, error) {
	type key struct{ id, text string }
	tasks := map[key]*rollout.Task{}
	if settings.Reward.HasHook() {
		files, err := m.QuestionsBy(ctx, settings, settings.Data...)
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
	ctx context.Context, r *eval.Rescoring, folder *rundir.Run, step int, taskOf func(rollout.Record) *rollout.Task, hook rewardHook,
) error {
	episodes, err := rundir.ReadRollouts[rollout.Episode](folder, step)
	if err != nil {
		return err
	}
	var newReward func(context.Context, rollout.Group) error
	if hook != nil {
		newReward = func(ctx context.Context, group rollout.Group) error { return hook(ctx, step, group) }
	}
	return r.Add(ctx, episodes, taskOf, newReward)
}
