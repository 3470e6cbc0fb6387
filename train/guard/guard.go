// Package guard watches a run's metrics for the signs that it has gone wrong.
package guard

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Settings say how alert a guard is. A threshold of 0 turns its alarm off.
type Settings struct {
	Action    string `yaml:"action"`    // or `stop`, or `rollback`
	Rollbacks int    `yaml:"rollbacks"` // after which an alarm stops the run
	Window    int    `yaml:"window"`    // steps over which a metric is averaged

	MaxDrop        float64 `yaml:"max_drop"`        // of reward or format rate, as a share of its best
	LikelihoodDrop float64 `yaml:"likelihood_drop"` // nats a token
	MinEntropy     float64 `yaml:"min_entropy"`     // nats a token
	EntropyRise    float64 `yaml:"entropy_rise"`    // nats a token, above its least
	MaxGap         float64 `yaml:"max_gap"`         // of `gap/mean`
	SilentSteps    int     `yaml:"silent_steps"`    // in a row without signal
}

// The actions.
const (
	Warn     = "warn"
	Stop     = "stop"
	Rollback = "rollback"
)

// Defaults only warns.
func Defaults() Settings {
	return Settings{Action: Warn, Rollbacks: 3, Window: 10, MaxDrop: 0.5, LikelihoodDrop: 0.5, MinEntropy: 0.005, EntropyRise: 1, MaxGap: 0.05, SilentSteps: 20}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch {
	case s.Action != Warn && s.Action != Stop && s.Action != Rollback:
		return errors.New("action must be warn, stop or rollback")
	case s.Window < 2:
		return errors.New("window must be at least 2")
	}
	return nil
}

// An Alarm is raised when its condition starts to hold.
type Alarm struct {
	Name, Message string
	Action        string // which the settings ask for, as far as it can help
}

// A Guard's state follows from the metrics that it has seen, so a resumed run shows it the log again.
type Guard struct {
	settings        Settings
	series          map[string]*series
	silent, skipped int // steps in a row
	isRaised        map[string]bool
}

// New returns a guard that has seen nothing.
func New(s Settings) *Guard {
	return &Guard{settings: s, series: map[string]*series{}, isRaised: map[string]bool{}}
}

// Mean returns a watched metric's mean over the last window, or over as much of it as there is.
func (g *Guard) Mean(name string) (mean float64, isKnown bool) {
	if s := g.series[name]; s != nil {
		return s.now, true
	}
	return 0, false
}

// Rearm lets each alarm whose condition still holds be raised again.
func (g *Guard) Rearm() { clear(g.isRaised) }

// Watch takes the next step's metrics.
func (g *Guard) Watch(metrics map[string]float64) (alarms []Alarm) {
	s := g.settings
	raise := func(name, action string, holds bool, format string, args ...any) {
		if holds && !g.isRaised[name] {
			alarms = append(alarms, Alarm{name, fmt.Sprintf(format, args...), action})
		}
		g.isRaised[name] = holds
	}
	// watch gives a rule the series of a metric that this step has, once a window is full.
	watch := func(name string, rule func(*series)) {
		if value, isMeasured := metrics[name]; isMeasured {
			if g.series[name] == nil {
				g.series[name] = &series{}
			}
			if g.series[name].add(value, s.Window) {
				rule(g.series[name])
			}
		}
	}
	for _, name := range []string{"reward", "format_rate"} {
		watch(name, func(x *series) {
			const least = 0.05 // a fall from next to nothing is no collapse
			raise(name, s.Action, s.MaxDrop > 0 && x.isMore(x.highest-x.now, max(s.MaxDrop*math.Abs(x.highest), least)), "%s has fallen from %.3g to %.3g", name, x.highest, x.now)
		})
	}
	watch("logprob/correct", func(x *series) {
		raise("likelihood", s.Action, s.LikelihoodDrop > 0 && x.isMore(x.highest-x.now, s.LikelihoodDrop), "correct episodes have become less likely: from %.2f to %.2f a token", x.highest, x.now)
	})
	watch("entropy", func(x *series) {
		_, isReinforced := metrics["reward"]
		raise("entropy_low", s.Action, isReinforced && x.now < s.MinEntropy, "entropy has fallen to %.2g, so the policy no longer explores", x.now)
		raise("entropy_high", s.Action, s.EntropyRise > 0 && x.isMore(x.now-x.lowest, s.EntropyRise), "entropy has risen from %.2f to %.2f", x.lowest, x.now)
	})
	watch("gap/mean", func(x *series) {
		raise("gap", s.Action, s.MaxGap > 0 && x.now > s.MaxGap, "the gap between sampler and trainer is %.2g, and was %.2g: see loss.correction", x.now, x.lowest)
	})

	signal, isMeasured := metrics["signal_groups"]
	g.silent = extend(g.silent, isMeasured && signal == 0)
	// A step whose groups were all skipped as silent tried no update, and so does not show that updates are finite again.
	if metrics["skipped_groups"] == 0 || metrics["updates"]+metrics["skipped_updates"] > 0 {
		g.skipped = extend(g.skipped, metrics["skipped_updates"] > 0 && metrics["updates"] == 0)
	}
	warnOrStop, stopOrRollback := Stop, Stop
	switch s.Action {
	case Warn:
		warnOrStop = Warn
	case Rollback:
		stopOrRollback = Rollback
	}
	raise("no_signal", warnOrStop, s.SilentSteps > 0 && g.silent >= s.SilentSteps,
		"no group has had any signal for %d steps, at a reward of %.2g: try a warm start, other questions or a denser reward", g.silent, metrics["reward"])
	raise("not_finite", stopOrRollback, g.skipped >= s.Window, "no update has been finite for %d steps", g.skipped)
	return alarms
}

func extend(streak int, holds bool) int {
	if holds {
		return streak + 1
	}
	return 0
}

// A series holds a metric's last window, and the means of that and of its highest and lowest windows.
type series struct {
	values               []float64
	now, highest, lowest float64
	squaredSteps, steps  float64 // between successive values, which show its noise whatever its trend
}

// isMore asks of a difference between two windows that it be five standard errors too, since a step of few questions is noisy.
func (s *series) isMore(difference, than float64) bool {
	return difference > max(than, 5*math.Sqrt(s.squaredSteps/s.steps/float64(len(s.values))))
}

func (s *series) add(value float64, window int) (isFull bool) {
	if n := len(s.values); n > 0 {
		step := value - s.values[n-1]
		s.squaredSteps, s.steps = s.squaredSteps+step*step, s.steps+1
	}
	wasFull := len(s.values) == window
	if s.values = append(s.values, value); wasFull {
		s.values = slices.Delete(s.values, 0, 1)
	}
	sum := 0.0
	for _, v := range s.values {
		sum += v
	}
	if s.now = sum / float64(len(s.values)); !wasFull {
		s.highest, s.lowest = s.now, s.now
	}
	s.highest, s.lowest = max(s.highest, s.now), min(s.lowest, s.now)
	return len(s.values) == window
}
