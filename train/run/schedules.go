package run

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/forage/forage/train/recipe"
)

// A schedule is something that changes over some steps, whose number may follow from the run's.
type schedule struct {
	name, key string
	steps     int
	// settingFor returns the value of the key that gives the schedule so many steps.
	settingFor func(steps int) string
}

func schedulesOf(s recipe.Settings) []schedule {
	warmUp := func(name, key string, share float64) schedule {
		return schedule{name, key, stepsIn(share, s.Steps), func(steps int) string { return shareFor(steps, s.Steps) }}
	}
	list := []schedule{warmUp("The learning rate's warm-up", "optimizer.warm_up", s.Optimizer.WarmUp)}
	if s.Needs().Critic {
		list = append(list, warmUp("The critic's warm-up", "critic.warm_up", s.Critic.WarmUp))
	}
	if s.Needs().Simulator {
		steps := cmp.Or(s.Simulator.Curriculum.Steps, s.Steps)
		list = append(list, schedule{"The rise of the simulator's noise", "simulator.noise.steps", steps, strconv.Itoa})
	}
	return list
}

func stepsIn(share float64, all int) int { return max(1, int(math.Floor(share*float64(all)))) }

// shareFor returns the shortest number that is the share of so many steps.
func shareFor(steps, all int) string {
	for scale := 10.0; ; scale *= 10 {
		share := min(math.Floor((float64(steps)+0.5)/float64(all)*scale)/scale, 1)
		if stepsIn(share, all) == steps {
			return strconv.FormatFloat(share, 'f', -1, 64)
		}
	}
}

// describeStretching has a sentence for each schedule that a change of steps alters from now on.
func describeStretching(before, now recipe.Settings, done int) (notes []string) {
	isSet := map[string]bool{}
	for _, c := range now.Changes(before) {
		isSet[c.Key] = true
	}
	lengths := map[string]int{}
	for _, s := range schedulesOf(before) {
		lengths[s.key] = s.steps
	}
	if decays := now.Optimizer.Decay.Shape != "none"; decays && now.Steps != before.Steps {
		notes = append(notes, fmt.Sprintf("The learning rate now decays until step %d, where it did until step %d, so it jumps here.",
			now.Steps, before.Steps))
	}
	for _, s := range schedulesOf(now) {
		then, wasUsed := lengths[s.key]
		isOver := max(then, s.steps) <= done+1
		if !wasUsed || then == s.steps || isSet[s.key] || isOver {
			continue
		}
		note := fmt.Sprintf("%s now takes %d steps, where it took %d, since the run has %d steps.", s.name, s.steps, then, now.Steps)
		if then <= now.Steps {
			note += fmt.Sprintf(" To keep it as it was, add --set %s=%s", s.key, s.settingFor(then))
		}
		notes = append(notes, note)
	}
	return notes
}
