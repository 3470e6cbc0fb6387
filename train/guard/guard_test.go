package guard

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// alarmsOf gives a metric one value for 30 steps, and another for 30 more.
func alarmsOf(s Settings, name string, before, after float64) string {
	var raised []string
	g := New(s)
	for step := 1; step <= 60; step++ {
		metrics := map[string]float64{"reward": 0.5, name: before}
		if step > 30 {
			metrics[name] = after
		}
		for _, alarm := range g.Watch(metrics) {
			raised = append(raised, fmt.Sprint(step, " ", alarm.Name, " ", alarm.Action))
		}
	}
	return strings.Join(raised, ", ")
}

func TestEachAlarmIsRaisedOnce(t *testing.T) {
	rollback, off := Defaults(), Settings{Action: Warn, Window: 100}
	rollback.Action = Rollback
	for _, c := range []struct {
		name          string
		before, after float64
		want          string
	}{
		{"reward", 0.8, 0.05, "36 reward rollback"},
		{"reward", -1, -2.2, "35 reward rollback"},
		{"reward", 0.8, 0.5, ""},
		{"reward", 0.02, 0, ""},
		{"reward", 0, 1, ""},
		{"format_rate", 1, 0.2, "37 format_rate rollback"},
		{"logprob/correct", -0.3, -1.5, "35 likelihood rollback"},
		{"entropy", 0.6, 0.001, "40 entropy_low rollback"},
		{"entropy", 0.6, 5, "33 entropy_high rollback"},
		{"gap/mean", 0.01, 0.1, "35 gap rollback"},
		{"signal_groups", 3, 0, "50 no_signal stop"},
		{"skipped_updates", 0, 1, "40 not_finite rollback"},
	} {
		if got := alarmsOf(rollback, c.name, c.before, c.after); got != c.want {
			t.Errorf("%s from %v to %v raised %q, want %q", c.name, c.before, c.after, got, c.want)
		}
		if got := alarmsOf(off, c.name, c.before, c.after); got != "" {
			t.Errorf("%s raised %q with the alarms off", c.name, got)
		}
	}
	if got := alarmsOf(Defaults(), "skipped_updates", 0, 1); got != "40 not_finite stop" {
		t.Errorf("a run that cannot update got %q", got)
	}
}

func TestNoiseIsSeldomACollapse(t *testing.T) {
	random, alarmed := rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		g, raised := New(Defaults()), 0
		for range 500 {
			right := 0.0
			for range 16 { // questions, of which three in ten are solved
				right += float64(random.IntN(10)/7) / 16
			}
			raised += len(g.Watch(map[string]float64{"reward": right}))
		}
		alarmed += min(raised, 1)
	}
	if alarmed > 2 {
		t.Errorf("%d of 100 steady runs raised an alarm", alarmed)
	}
}

func TestStepsThatSkipEveryGroupNeitherRaiseNorHideNotFinite(t *testing.T) {
	settings := Defaults()
	settings.Window = 2
	g := New(settings)
	silent, notFinite := map[string]float64{"skipped_groups": 3}, map[string]float64{"skipped_groups": 1, "skipped_updates": 1}
	for i, metrics := range []map[string]float64{silent, silent, notFinite, silent} {
		if alarms := g.Watch(metrics); alarms != nil {
			t.Errorf("step %d raised %v", i+1, alarms)
		}
	}
	if alarms := g.Watch(notFinite); len(alarms) != 1 || alarms[0].Name != "not_finite" {
		t.Errorf("the second step that was not finite raised %v", alarms)
	}
}
