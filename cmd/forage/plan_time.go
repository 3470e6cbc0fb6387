package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

// A plannedRun is one that fits its device.
type plannedRun struct {
	settings       recipe.Settings
	plan           model.Plan
	policy, helper model.Architecture
}

// An estimate is of one step, unless a field says otherwise.
type estimate struct {
	model.StepSeconds
	Chat float64 `json:"chat"` // a local judge or simulator

	rates   string // where they came from
	lengths episodeLengths
}

func (e estimate) total() float64 { return e.Decode + e.Prefill + e.Chat + e.Score + e.Update }

// episodeLengths are means over the sequences that are sampled.
type episodeLengths struct {
	Source        string  `json:"source"` // "assumed", or a run
	Episodes      float64 `json:"episodes"`
	Tokens        float64 `json:"tokens"`
	SampledTokens float64 `json:"sampled_tokens"`
}

// describeWithEstimate is describeWholePlan, with the run's time and disk.
func (s *session) describeWithEstimate(r plannedRun, sample sampleSteps) (map[string]any, string, error) {
	e, err := s.estimate(r, sample)
	if err != nil {
		return nil, "", err
	}
	steps := r.settings.Steps
	if budget := float64(r.settings.TokenBudget); budget > 0 && r.settings.Recipe != recipe.Supervised {
		steps = int(min(float64(steps), budget/max(e.lengths.Episodes*e.lengths.SampledTokens, 1)+1))
	}
	checkpoints := checkpointsAtOnce(r.settings, 0, 0)
	disk := int64(checkpoints)*r.plan.SavedBytes + rolloutBytes(r.settings, e.lengths, steps)
	whole, omitted := e.total()*float64(steps), leftOut(r.settings, e.lengths)

	value, text := describeWholePlan(r.settings, *s.pool, r.plan, nil)
	maps.Copy(value, map[string]any{
		"seconds_per_step": e.total(), "seconds_by_phase": e, "steps": steps, "hours": whole / 3600, "disk_bytes": disk,
		"rates": e.rates, "episode_lengths": e.lengths, "left_out": omitted,
	})
	return value, text + "\n\n" + strings.Join([]string{
		fmt.Sprintf("Estimate: %s a step (%s), from %s.", approximately(e.total()), e.describePhases(), e.rates),
		fmt.Sprintf("The run's %s would take %s, and %s of disk with %s.",
			english.Plural(steps, "step", ""), approximately(whole),
			humanize.IBytes(uint64(disk)), english.Plural(checkpoints, "checkpoint", "")),
		e.lengths.describe(),
		"The estimate leaves out " + english.WordSeries(omitted, "and") + ".",
	}, "\n"), nil
}

func (s *session) estimate(r plannedRun, sample sampleSteps) (e estimate, err error) {
	policy, share := model.Tenant{Architecture: r.policy, Options: r.plan.Options}, sample.scale/float64(len(sample.steps))
	for _, step := range sample.steps {
		var seconds model.StepSeconds
		if seconds, e.rates, err = model.Estimate(s.device, *s.pool, policy, workOf(r.settings, step)); err != nil {
			return e, err
		}
		chat, err := s.estimateChat(r, step.asked)
		if err != nil {
			return e, err
		}
		e.Decode += share * seconds.Decode
		e.Prefill += share * seconds.Prefill
		e.Score += share * seconds.Score
		e.Update += share * seconds.Update
		e.Chat += share * chat
	}
	e.lengths = lengthsOf(sample)
	return e, nil
}

func (s *session) estimateChat(r plannedRun, asked []lm.Sequence) (float64, error) {
	if !r.settings.Needs().Chat || r.settings.Chat.URL != "" {
		return 0, nil
	}
	tenant, on := model.Tenant{Architecture: r.helper, Options: r.plan.Helper}, s
	if asksItself(r.settings) {
		tenant.Options = r.plan.Options
	} else if s.aside != nil {
		on = s.aside
	}
	seconds, _, err := model.Estimate(on.device, *on.pool, tenant, model.StepWork{Sampled: [][]lm.Sequence{asked}})
	return seconds.Decode + seconds.Prefill, err
}

// workOf lists the passes that the loop makes over a step's episodes.
func workOf(s recipe.Settings, step sampleStep) (work model.StepWork) {
	var trained [][]lm.Sequence
	for _, group := range step.groups {
		if group.isTrained {
			trained = append(trained, group.episodes)
		}
		if s.Recipe == recipe.Supervised || len(s.Sampler.URLs) > 0 {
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
	if needs.Critic {
		work.Scored = append(work.Scored, all)
		work.Updates = slices.Repeat(work.Updates, 2)
	}
	return work
}

// updatesWithoutOldScores counts those of a step's first updates for which the old policy is not scored.
func updatesWithoutOldScores(s recipe.Settings, updates int) int {
	chargesKL := s.Loss.KL != 0 && (s.Loss.KLIn == "reward" || s.Loss.KLIn == "auto" && s.Needs().Critic)
	switch {
	case s.Recipe == recipe.Supervised || s.Loss.OldLogProbs == "sampler":
		return updates
	case chargesKL || s.Loss.Correction.Level != "off" || len(s.Sampler.URLs) > 0:
		return 0
	}
	return 1
}

func lengthsOf(sample sampleSteps) episodeLengths {
	var episodes, tokens, sampled float64
	for _, step := range sample.steps {
		for _, group := range step.groups {
			for _, episode := range group.episodes {
				episodes++
				tokens += float64(len(episode.Tokens))
				sampled += float64(len(episode.Targets))
			}
		}
	}
	return episodeLengths{
		Source: cmp.Or(sample.source, assumed), Episodes: episodes * sample.scale / float64(len(sample.steps)),
		Tokens: tokens / max(episodes, 1), SampledTokens: sampled / max(episodes, 1),
	}
}

const assumed = "assumed"

func (l episodeLengths) describe() string {
	lengths := fmt.Sprintf("%.0f episodes a step, of %.0f tokens on average, of which the model writes %.0f",
		l.Episodes, l.Tokens, l.SampledTokens)
	if l.Source == assumed {
		return "This assumes " + lengths + "."
	}
	return "This is for " + lengths + ", as in " + l.Source + "."
}

func (e estimate) describePhases() string {
	var parts []string
	add := func(name string, seconds float64) {
		if seconds > 0 {
			parts = append(parts, name+" "+approximately(seconds))
		}
	}
	add("decoding", e.Decode)
	add("prefill", e.Prefill)
	add("the second model", e.Chat)
	add("scoring", e.Score)
	add("updates", e.Update)
	return strings.Join(parts, ", ")
}

func leftOut(s recipe.Settings, l episodeLengths) (parts []string) {
	if len(s.Sampler.URLs) > 0 {
		parts = append(parts, "all sampling on servers")
	}
	if s.Refills > 0 && l.Source == assumed {
		parts = append(parts, "the sampling of refills")
	}
	if s.Needs().Chat && s.Chat.URL != "" {
		parts = append(parts, "the second model's server")
	}
	return append(parts, "compiling", "searches", "your own rewards and tools", "held-out scores", "saving")
}

// rolloutBytes is for the saved episodes, with their text and their passages.
func rolloutBytes(s recipe.Settings, l episodeLengths, steps int) int64 {
	if s.Recipe == recipe.Supervised {
		return 0
	}
	const bytesAToken = 5 // compressed
	return int64(min(bytesAToken*l.Tokens*l.Episodes*float64(steps), float64(s.Save.RolloutsMiB)*(1<<20)))
}

// approximately gives a time with two or three digits.
func approximately(seconds float64) string {
	switch hour := time.Hour.Seconds(); {
	case seconds < 10:
		return fmt.Sprintf("%.2g s", seconds)
	case seconds < 1000:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 10*hour:
		return fmt.Sprintf("%.1f h", seconds/hour)
	default:
		return fmt.Sprintf("%.0f h", seconds/hour)
	}
}
