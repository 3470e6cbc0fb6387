package local

import (
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/preflight"
	"github.com/forage/forage/train/run/local/internal/estimate"
)

// An Estimate says how long a run will take, and how much disk it needs. docs/planning.md says how it is made.
type Estimate struct {
	Step        StepSeconds
	Steps       int
	Rates       string // where the device's rates came from
	Lengths     EpisodeLengths
	DiskBytes   int64
	Checkpoints int      // that are on the disk at once
	LeftOut     []string // what it does not count
}

// StepSeconds is the time of one step, by phase.
type StepSeconds struct {
	model.StepSeconds
	Chat   float64 `json:"chat"`   // a local judge or simulator
	Search float64 `json:"search"` // encoding, scanning and reranking on the devices
}

// Total adds up the phases.
func (s StepSeconds) Total() float64 {
	return s.Decode + s.Prefill + s.Chat + s.Search + s.Score + s.Update
}

// EpisodeLengths are the means, over the sequences of a step, that an estimate rests on.
type EpisodeLengths = estimate.Lengths

func (m *Machine) estimate(p Plan, sample estimate.Sample) (Estimate, error) {
	defer progress.Wait("Estimating the time").End()
	step, rates, err := m.estimateStep(p, sample)
	if err != nil {
		return Estimate{}, err
	}
	s, lengths := p.Settings, sample.Lengths()
	steps := s.Steps
	if s.TokenBudget > 0 && !s.Needs().Demonstrations {
		affordable := float64(s.TokenBudget)/max(lengths.Episodes*lengths.SampledTokens, 1) + 1
		steps = int(min(float64(steps), affordable))
	}
	checkpoints := preflight.CheckpointsAtOnce(s, 0, 0)
	return Estimate{
		Step: step, Steps: steps, Rates: rates, Lengths: lengths, LeftOut: leftOut(p, lengths),
		DiskBytes: int64(checkpoints)*p.SavedBytes + rolloutBytes(s, lengths, steps), Checkpoints: checkpoints,
	}, nil
}

func (m *Machine) estimateStep(p Plan, sample estimate.Sample) (mean StepSeconds, rates string, err error) {
	policy := model.Tenant{Architecture: p.policy, Options: p.Options, Teacher: p.teacher}
	share := sample.Scale / float64(len(sample.Steps))
	for _, step := range sample.Steps {
		var own model.StepSeconds
		own, rates, err = model.Estimate(m.main.device, m.main.pool, policy, step.Work(p.Settings))
		if err != nil {
			return mean, "", err
		}
		asking, err := m.estimateSecond(p, step.Asked)
		if err != nil {
			return mean, "", err
		}
		teaching, err := m.estimateTeacher(p, step)
		if err != nil {
			return mean, "", err
		}
		mean.Decode += share * own.Decode
		mean.Prefill += share * own.Prefill
		mean.Score += share * (own.Score + teaching)
		mean.Update += share * own.Update
		mean.Chat += share * asking
	}
	if len(m.reserved) > 0 {
		mean.Search, err = m.reserved[0].Seconds(m.main.device, m.main.pool, sample.Searches())
	}
	return mean, rates, err
}

func (m *Machine) estimateSecond(p Plan, asked []lm.Sequence) (float64, error) {
	if !asksLocalModel(p.Settings) {
		return 0, nil
	}
	options, on := p.Helper, m.secondDevices()
	if asksReference(p.Settings) {
		options = p.Options
	}
	tenant := model.Tenant{Architecture: p.second, Options: options}
	took, _, err := model.Estimate(on.device, on.pool, tenant, model.StepWork{Sampled: [][]lm.Sequence{asked}})
	return took.Decode + took.Prefill, err
}

func (m *Machine) estimateTeacher(p Plan, step estimate.Step) (float64, error) {
	if p.teacher == nil {
		return 0, nil
	}
	tenant := model.Tenant{Architecture: *p.teacher, Options: p.Teacher}
	took, _, err := model.Estimate(m.main.device, m.main.pool, tenant, model.StepWork{Scored: [][]lm.Sequence{step.Trained()}})
	return took.Score, err
}

func leftOut(p Plan, l EpisodeLengths) (parts []string) {
	s, searches := p.Settings, "searches"
	if p.SearchBytes > 0 {
		searches = "what searches do on the host"
	}
	if len(s.Sampler.URLs) > 0 {
		parts = append(parts, "all sampling on servers")
	}
	if s.Refills > 0 && l.AreAssumed() {
		parts = append(parts, "the sampling of refills")
	}
	if s.Needs().Chat && s.Chat.URL != "" {
		parts = append(parts, "the second model's server")
	}
	return append(parts, "compiling", searches, "your own rewards and tools", "held-out scores", "saving")
}

// rolloutBytes is for the saved episodes, with their text and their passages.
func rolloutBytes(s recipe.Settings, l EpisodeLengths, steps int) int64 {
	if s.Needs().Demonstrations {
		return 0
	}
	const bytesAToken = 5 // compressed
	return int64(min(bytesAToken*l.Tokens*l.Episodes*float64(steps), float64(s.Save.RolloutsMiB)*(1<<20)))
}
