package run

import (
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// logInto returns the observer that writes each step into the run's folder.
func (t Trainer) logInto(folder *rundir.Run, s recipe.Settings) Observer {
	isSampled := !s.Needs().Demonstrations
	return Observer{Step: func(_ Progress, step train.Step) error {
		var failures []error // none of which keeps the rest from being written
		if step.Skipped != nil {
			path, err := folder.SaveSkipped(step.Number, describeSkipped(step.Skipped))
			failures = append(failures, err)
			t.note("step %3d  An update was not finite, and was skipped. Its batch is in %s", step.Number, path)
		}
		if isSampled {
			failures = append(failures, folder.SaveRollouts(step.Number, episodesOf(step, s.Reward.Show), int64(s.Save.RolloutsMiB)<<20))
			failures = append(failures, folder.AppendTasks(step.Tasks))
		}
		failures = append(failures, folder.AppendMetrics(step.Metrics))
		return errors.Join(failures...)
	}}
}

// episodesOf keeps what a hook was shown, so that forage eval can show it again.
func episodesOf(step train.Step, shown hook.Details) (episodes []any) {
	for i, group := range slices.Concat(step.Groups, step.Dropped) {
		for _, attempt := range group {
			record := reward.Record(attempt)
			shown.AddTo(record.Turns, attempt)
			episodes = append(episodes, rollout.Episode{Group: i, Dropped: i >= len(step.Groups), Record: record})
		}
	}
	return episodes
}

// describeSkipped writes the targets as text, since JSON has no NaN.
func describeSkipped(batch []lm.Sequence) (rows []any) {
	for _, sequence := range batch {
		var targets []string
		for _, target := range sequence.Targets {
			targets = append(targets, fmt.Sprintf("%+v", target))
		}
		rows = append(rows, map[string]any{"tokens": sequence.Tokens, "targets": targets})
	}
	return rows
}
