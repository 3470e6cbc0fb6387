package main

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A pilotRun is a run whose episodes stand for those of the one that is planned.
type pilotRun struct {
	*rundir.Run
	config   []recipe.Override
	settings recipe.Settings
}

func (s *session) openPilot(dir string) (p *pilotRun, err error) {
	p = &pilotRun{}
	if p.Run, err = rundir.Open(dir); err != nil {
		return nil, err
	}
	if p.config, err = recipe.ReadConfig(p.ConfigPath()); err != nil {
		return nil, err
	}
	if p.settings, err = s.settings(p.config...); err != nil {
		return nil, err
	}
	// These were chosen for the run's own device.
	var chosen []string
	if wasOnCPU := strings.HasPrefix(p.Manifest.Device, "CPU"); wasOnCPU == s.isGPU() {
		chosen = []string{"engine"}
	} else if p.settings.Deterministic {
		chosen = []string{"engine.slots", "engine.cache_tokens", "engine.micro_batch"}
	}
	p.config = slices.DeleteFunc(p.config, func(o recipe.Override) bool { return len(recipe.Within([]recipe.Override{o}, chosen...)) > 0 })
	return p, nil
}

// standsFor refuses settings under which other episodes would be played.
func (p *pilotRun) standsFor(s recipe.Settings) error {
	if s.Recipe == p.settings.Recipe && reflect.DeepEqual(s.Episode, p.settings.Episode) {
		return nil
	}
	const advice = "To plan with assumed lengths, give its config.yaml as --config"
	return usageError{fmt.Errorf("the episodes of %s say nothing of another recipe, or of other settings under episode. %s", p.Dir, advice)}
}

// steps takes the run's last few, and repeats or drops their questions to make as many episodes as the settings ask for.
func (p *pilotRun) steps(s recipe.Settings) (sampleSteps, error) {
	kept, err := p.RolloutSteps()
	if err != nil {
		return sampleSteps{}, err
	}
	if len(kept) == 0 {
		return sampleSteps{}, fmt.Errorf("%s has no episodes to take lengths from: give its config.yaml as --config", p.Dir)
	}
	log, err := p.Metrics()
	if err != nil {
		return sampleSteps{}, err
	}
	episodes := float64(s.Questions * s.Samples)
	sample := sampleSteps{scale: max(episodes/mostEpisodes, 1), source: p.Dir}
	growth := episodes / sample.scale / float64(p.settings.Questions*p.settings.Samples)

	const mostSteps = 8
	count := min(len(kept), mostSteps, max(int(mostEpisodes/episodes), 1))
	for _, number := range kept[len(kept)-count:] {
		records, err := rundir.ReadRollouts[rollout.Episode](p.Run, number)
		if err != nil {
			return sampleSteps{}, err
		}
		step := sampleStep{groups: resized(questionsIn(records, s.Loss.SkipSilentGroups), growth)}
		if number <= len(log) {
			step.asked = askedIn(log[number-1], growth)
		}
		sample.steps = append(sample.steps, step)
	}
	return sample, nil
}

// questionsIn returns each question's groups: one, or in SLATE one for each turn.
func questionsIn(records []rollout.Episode, skipsSilence bool) (questions [][]sampleGroup) {
	hasProposers := slices.ContainsFunc(records, func(e rollout.Episode) bool { return e.Role == rollout.Proposer })
	var question []sampleGroup
	for len(records) > 0 {
		size := 1
		for size < len(records) && records[size].Group == records[0].Group {
			size++
		}
		role, group := records[0].Role, groupOf(records[:size], skipsSilence)
		records = records[size:]
		group.wave = len(question)
		if hasProposers && role != rollout.Proposer {
			group.wave = 1
		}
		if role != rollout.Trunk { // whose turns are those of its candidates
			question = append(question, group)
		}
		if role != rollout.Candidate {
			questions, question = append(questions, question), nil
		}
	}
	return questions
}

func groupOf(records []rollout.Episode, skipsSilence bool) (group sampleGroup) {
	for _, record := range records {
		episode := lm.Sequence{Tokens: slices.Clone(record.Prompt)}
		for _, turn := range record.Turns {
			episode.Tokens = append(episode.Tokens, turn.ActionTokens...)
			episode = withTargets(episode, len(turn.ActionTokens))
			episode.Tokens = append(episode.Tokens, turn.ObservationTokens...)
			hasSignal := slices.ContainsFunc(turn.Advantages, func(advantage float32) bool { return advantage != 0 })
			if !record.Dropped && !record.Excluded && (hasSignal || !skipsSilence) {
				group.isTrained = true
			}
		}
		group.episodes = append(group.episodes, episode)
	}
	return group
}

// resized goes round the questions until it has so many times as many. Each round has ids of its own, or it would be found cached.
func resized(questions [][]sampleGroup, growth float64) (groups []sampleGroup) {
	const aboveAnyID = 1 << 19
	for i := range int(math.Ceil(growth*float64(len(questions)) - 1e-9)) {
		for _, group := range questions[i%len(questions)] {
			group.episodes = slices.Clone(group.episodes)
			for j, episode := range group.episodes {
				group.episodes[j].Tokens = slices.Clone(episode.Tokens)
				for k := range episode.Tokens {
					group.episodes[j].Tokens[k] += int32(i / len(questions) * aboveAnyID)
				}
			}
			groups = append(groups, group)
		}
	}
	return groups
}

func askedIn(m map[string]float64, growth float64) (asked []lm.Sequence) {
	var a author
	requests := m["chat/requests"]
	for range int(requests * growth) {
		asked = append(asked, a.request(int(m["chat/prompt_tokens"]/requests), int(m["chat/reply_tokens"]/requests)))
	}
	return asked
}
