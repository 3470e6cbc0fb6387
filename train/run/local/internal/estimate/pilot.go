package estimate

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A Pilot is a run whose episodes stand for those of the one that is planned.
type Pilot struct {
	Folder   *rundir.Run
	Settings recipe.Settings
}

// StandsFor refuses settings under which other episodes would be played.
func (p Pilot) StandsFor(s recipe.Settings) error {
	if s.Recipe == p.Settings.Recipe && reflect.DeepEqual(s.Episode, p.Settings.Episode) {
		return nil
	}
	const advice = "To plan with assumed lengths, give its config.yaml as --config"
	return usage.Errorf("the episodes of %s say nothing of another recipe, or of other settings under episode. %s", p.Folder.Dir, advice)
}

// Sample takes the run's last few steps, and repeats or drops their questions to make as many episodes as the settings ask for.
func (p Pilot) Sample(s recipe.Settings) (Sample, error) {
	kept, err := p.Folder.RolloutSteps()
	if err != nil {
		return Sample{}, err
	}
	if len(kept) == 0 {
		return Sample{}, fmt.Errorf("%s has no episodes to take lengths from: give its config.yaml as --config", p.Folder.Dir)
	}
	log, err := p.Folder.Metrics()
	if err != nil {
		return Sample{}, err
	}
	episodes := float64(s.Questions * s.Samples)
	sample := Sample{Scale: max(episodes/mostEpisodes, 1), Source: p.Folder.Dir}
	growth := episodes / sample.Scale / float64(p.Settings.Questions*p.Settings.Samples)

	const mostSteps = 8
	count := min(len(kept), mostSteps, max(int(mostEpisodes/episodes), 1))
	for _, number := range kept[len(kept)-count:] {
		records, err := rundir.ReadRollouts[rollout.Episode](p.Folder, number)
		if err != nil {
			return Sample{}, err
		}
		step := Step{groups: resized(questionsIn(records, s.Loss.SkipSilentGroups), growth)}
		if number <= len(log) {
			step.Asked = askedIn(log[number-1], growth)
		}
		sample.Steps = append(sample.Steps, step)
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
			questions = append(questions, question)
			question = nil
		}
	}
	return questions
}

func groupOf(records []rollout.Episode, skipsSilence bool) (group sampleGroup) {
	hasSignal := func(turn rollout.TurnRecord) bool {
		return slices.ContainsFunc(turn.Advantages, func(advantage float32) bool { return advantage != 0 })
	}
	for _, record := range records {
		group.episodes = append(group.episodes, contextsOf(record.Record)...)
		if !record.Dropped && !record.Excluded && (!skipsSilence || slices.ContainsFunc(record.Turns, hasSignal)) {
			group.isTrained = true
		}
	}
	return group
}

// contextsOf returns an episode as one sequence, and one more for each time that it forgot.
func contextsOf(record rollout.Record) (contexts []lm.Sequence) {
	current := lm.Sequence{Tokens: slices.Clone(record.Prompt)}
	attempt, err := record.Attempt(nil)
	if err != nil { // it has no turns
		return []lm.Sequence{current}
	}
	for _, turn := range attempt.Turns() {
		current.Tokens = append(current.Tokens, turn.Action.Tokens...)
		current = withTargets(current, len(turn.Action.Tokens))
		if turn.Forgetting == nil {
			current.Tokens = append(current.Tokens, turn.Observation...)
			continue
		}
		contexts = append(contexts, current)
		current = lm.Sequence{Tokens: turn.Tokens()}
	}
	return append(contexts, current)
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
