package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

func (k *keeper) log(step train.Step) (err error) {
	maps.DeleteFunc(step.Metrics, func(_ string, value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) })
	if step.Skipped != nil {
		var path string
		path, err = k.run.SaveSkipped(step.Number, describeSkipped(step.Skipped))
		k.note("step %3d  An update was not finite, and was skipped. Its batch is in %s", step.Number, path)
	}
	if k.settings.Recipe != recipe.Supervised {
		err = errors.Join(err, k.run.SaveRollouts(step.Number, episodesOf(step), int64(k.settings.Save.RolloutsMiB)<<20), k.run.AppendTasks(step.Tasks))
	}
	return errors.Join(err, k.run.AppendMetrics(step.Metrics))
}

func episodesOf(step train.Step) (episodes []any) {
	for i, group := range slices.Concat(step.Groups, step.Dropped) {
		for _, attempt := range group {
			episodes = append(episodes, rollout.Episode{Group: i, Dropped: i >= len(step.Groups), Record: reward.Record(attempt)})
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
