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
	// What a run does when an [alarm](runs.md#guards) is raised: `warn`, `stop`, or `rollback`, which goes back to an earlier checkpoint
	// and halves the learning rate.
	Action string `yaml:"action"`
	// The most rollbacks in a run when `guard.action` is `rollback`. After that many, the next alarm stops the run.
	Rollbacks int `yaml:"rollbacks"`
	// Steps over which a metric is averaged before it is compared with an alarm's threshold. It must be at least 2.
	Window int `yaml:"window"`

	// The fall in mean reward or format rate, as a share of its best so far, that raises an alarm. 0 turns this alarm off.
	MaxDrop float64 `yaml:"max_drop"`
	// The fall from its best in the mean log-probability of correct episodes, in nats per token, that raises an alarm. 0 turns this alarm
	// off.
	LikelihoodDrop float64 `yaml:"likelihood_drop"`
	// The policy's mean entropy, in nats per token, below which an alarm is raised. 0 turns this alarm off.
	MinEntropy float64 `yaml:"min_entropy"`
	// The rise in the policy's mean entropy above its lowest so far, in nats per token, that raises an alarm. 0 turns this alarm off.
	EntropyRise float64 `yaml:"entropy_rise"`
	// The mean difference between the sampler's and the trainer's log-probability of a token (the metric `gap/mean`) above which an alarm
	// is raised. 0 turns this alarm off.
	MaxGap float64 `yaml:"max_gap"`
	// Steps in a row in which no group gives a learning signal (the metric `signal_groups` is 0) before an alarm is raised. 0 turns this
	// alarm off. Under `guard.action=rollback` it stops the run, since going back would not help.
	SilentSteps int `yaml:"silent_steps"`
}

// The actions.
const (
	Warn     = "warn"
	Stop     = "stop"
	Rollback = "rollback"
)

// Defaults only warns.
func Defaults() Settings {
	return Settings{
		Action: Warn, Rollbacks: 3, Window: 10,
		MaxDrop: 0.5, LikelihoodDrop: 0.5, MinEntropy: 0.005, EntropyRise: 1, MaxGap: 0.05, SilentSteps: 20,
	}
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
	for _, c := range slices.Concat(g.checkWindows(metrics), g.checkStreaks(metrics)) {
		if c.holds && !g.isRaised[c.Name] {
			alarms = append(alarms, c.Alarm)
		}
		g.isRaised[c.Name] = c.holds
	}
	return alarms
}

// A condition is an alarm, and whether there is cause for it at this step.
type condition struct {
	Alarm
	holds bool
}

func check(name, action string, holds bool, format string, args ...any) condition {
	return condition{Alarm{name, fmt.Sprintf(format, args...), action}, holds}
}

// track adds a metric's value to its series. It returns that only if this step has the metric, and a window is full.
func (g *Guard) track(metrics map[string]float64, name string) *series {
	value, isMeasured := metrics[name]
	if !isMeasured {
		return nil
	}
	if g.series[name] == nil {
		g.series[name] = &series{}
	}
	if isFull := g.series[name].add(value, g.settings.Window); !isFull {
		return nil
	}
	return g.series[name]
}

// checkWindows covers the alarms that go by a metric's mean over a window.
func (g *Guard) checkWindows(metrics map[string]float64) (conditions []condition) {
	s := g.settings
	for _, name := range []string{"reward", "format_rate"} {
		if x := g.track(metrics, name); x != nil {
			const least = 0.05 // a fall from next to nothing is no collapse
			hasFallen := s.MaxDrop > 0 && x.isMore(x.highest-x.now, max(s.MaxDrop*math.Abs(x.highest), least))
			conditions = append(conditions, check(name, s.Action, hasFallen,
				"%s has fallen from %.3g to %.3g", name, x.highest, x.now))
		}
	}
	if x := g.track(metrics, "logprob/correct"); x != nil {
		hasFallen := s.LikelihoodDrop > 0 && x.isMore(x.highest-x.now, s.LikelihoodDrop)
		conditions = append(conditions, check("likelihood", s.Action, hasFallen,
			"the log-probability of correct episodes has fallen from %.2f to %.2f per token: try a lower optimizer.learning_rate",
			x.highest, x.now))
	}
	if x := g.track(metrics, "entropy"); x != nil {
		_, isReinforced := metrics["reward"]
		isLow := isReinforced && x.now < s.MinEntropy
		conditions = append(conditions, check("entropy_low", s.Action, isLow,
			"entropy has fallen to %.2g, below guard.min_entropy, so the policy no longer explores", x.now))
		hasRisen := s.EntropyRise > 0 && x.isMore(x.now-x.lowest, s.EntropyRise)
		conditions = append(conditions, check("entropy_high", s.Action, hasRisen,
			"entropy has risen from %.2f to %.2f", x.lowest, x.now))
	}
	if x := g.track(metrics, "gap/mean"); x != nil {
		isWide := s.MaxGap > 0 && x.now > s.MaxGap
		conditions = append(conditions, check("gap", s.Action, isWide,
			"the sampler's and the trainer's log-probabilities differ by %.2g per token (at best %.2g), above guard.max_gap: "+
				"loss.correction.level sets importance weights for this", x.now, x.lowest))
	}
	return conditions
}

// checkStreaks covers the alarms that count steps in a row.
func (g *Guard) checkStreaks(metrics map[string]float64) []condition {
	s := g.settings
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
	return []condition{
		check("no_signal", warnOrStop, s.SilentSteps > 0 && g.silent >= s.SilentSteps,
			"no group has had any signal to learn from for %d steps, at a reward of %.2g: "+
				"try a warm start, other questions or a denser reward", g.silent, metrics["reward"]),
		check("not_finite", stopOrRollback, g.skipped >= s.Window,
			"every update of the last %d steps was skipped, because its gradient was NaN or infinite", g.skipped),
	}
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
		s.squaredSteps += step * step
		s.steps++
	}
	wasFull := len(s.values) == window
	s.values = append(s.values, value)
	if wasFull {
		s.values = slices.Delete(s.values, 0, 1)
	}
	sum := 0.0
	for _, v := range s.values {
		sum += v
	}
	s.now = sum / float64(len(s.values))
	if !wasFull {
		s.highest, s.lowest = s.now, s.now
	}
	s.highest = max(s.highest, s.now)
	s.lowest = min(s.lowest, s.now)
	return len(s.values) == window
}
