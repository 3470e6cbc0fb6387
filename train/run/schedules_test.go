package run

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/train/recipe"
)

func TestEveryScheduleThatStretchesIsNamed(t *testing.T) {
	load := func(sets string) recipe.Settings {
		overrides, err := recipe.ParseArgs(strings.Fields("recipe=zerosearch credit.estimator=ppo critic.warm_up=0.2 " + sets))
		s, loadErr := recipe.Load(false, overrides...)
		if err != nil || loadErr != nil {
			t.Fatal(err, loadErr)
		}
		return s
	}
	const kept = "optimizer.warm_up=0.19 critic.warm_up=0.04 simulator.noise.steps=20"
	before := load("steps=20")
	var advice []string
	for _, note := range describeStretching(before, load("steps=100"), 10) {
		_, set, _ := strings.Cut(note, "--set ")
		advice = append(advice, set)
	}
	if got := strings.Join(advice, " "); got != kept {
		t.Errorf("it advises %s", got)
	}
	if notes := describeStretching(before, load("steps=100 "+kept), 10); notes != nil {
		t.Errorf("with that advice taken, it says %q", notes)
	}
	if notes := describeStretching(before, load("steps=21"), 20); notes != nil {
		t.Errorf("of schedules that are over, it says %q", notes)
	}
}

func TestAShareGivesBackItsSteps(t *testing.T) {
	for all := 1; all <= 300; all++ {
		for steps := 1; steps <= all; steps++ {
			share, err := strconv.ParseFloat(shareFor(steps, all), 64)
			if err != nil || share > 1 || stepsIn(share, all) != steps {
				t.Fatal(fmt.Sprint(steps, " of ", all), share, err)
			}
		}
	}
}
