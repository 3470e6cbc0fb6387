package estimate

import (
	"slices"

	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

// Work lists the passes that the loop makes over a step's episodes.
func (step Step) Work(s recipe.Settings) (work model.StepWork) {
	var trained [][]lm.Sequence
	for _, group := range step.groups {
		if group.isTrained {
			trained = append(trained, group.episodes)
		}
		if s.Needs().Demonstrations || len(s.Sampler.URLs) > 0 {
			continue
		}
		for len(work.Sampled) <= group.wave {
			work.Sampled = append(work.Sampled, nil)
		}
		work.Sampled[group.wave] = append(work.Sampled[group.wave], group.episodes...)
	}
	count := min(s.Optimizer.MiniBatches, len(trained))
	for i := range count {
		work.Updates = append(work.Updates, slices.Concat(trained[i*len(trained)/count:(i+1)*len(trained)/count]...))
	}
	if count == 0 {
		return work
	}
	all, needs := slices.Concat(trained...), s.Needs()
	if needs.Reference {
		work.Scored = append(work.Scored, all)
	}
	work.Scored = append(work.Scored, slices.Concat(work.Updates[updatesWithoutOldScores(s, count):]...))
	work.Updates = slices.Repeat(work.Updates, max(s.Optimizer.Epochs, 1))
	if s.Loss.Kind == lm.GSPO && !needs.Demonstrations { // which scores each mini-batch again, once the weights have moved
		work.Scored = append(work.Scored, work.Updates[1:]...)
	}
	if needs.Critic {
		work.Scored = append(work.Scored, all)
		work.Updates = slices.Repeat(work.Updates, 2)
	}
	return work
}

// Trained returns the episodes that the updates take.
func (step Step) Trained() (episodes []lm.Sequence) {
	for _, group := range step.groups {
		if group.isTrained {
			episodes = append(episodes, group.episodes...)
		}
	}
	return episodes
}

// updatesWithoutOldScores counts those of a step's first updates for which the old policy is not scored.
func updatesWithoutOldScores(s recipe.Settings, updates int) int {
	chargesKL := s.Loss.KL != 0 && (s.Loss.KLIn == "reward" || s.Loss.KLIn == "auto" && s.Needs().Critic)
	switch {
	case s.Needs().Demonstrations || s.Loss.OldLogProbs == "sampler":
		return updates
	case chargesKL || s.Teacher.Model != "" || s.Loss.Correction.Level != "off" || len(s.Sampler.URLs) > 0:
		return 0
	}
	return 1
}
