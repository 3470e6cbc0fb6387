package estimate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

// An author writes sequences, each token of which differs from every other.
type author struct{ last int32 }

// read returns a sequence with so many more tokens.
func (a *author) read(s lm.Sequence, count int) lm.Sequence {
	s.Tokens = slices.Grow(slices.Clip(s.Tokens), count)
	for range count {
		a.last++
		s.Tokens = append(s.Tokens, a.last)
	}
	return s
}

// write is read for tokens that are sampled.
func (a *author) write(s lm.Sequence, count int) lm.Sequence {
	return withTargets(a.read(s, count), count)
}

// withTargets makes targets of a sequence's last few tokens.
func withTargets(s lm.Sequence, count int) lm.Sequence {
	s.Targets = slices.Grow(slices.Clip(s.Targets), count)
	for position := len(s.Tokens) - count; position < len(s.Tokens); position++ {
		s.Targets = append(s.Targets, lm.Target{Position: position})
	}
	return s
}

// request is one question to a second model.
func (a *author) request(prompt, reply int) lm.Sequence {
	return a.write(a.read(lm.Sequence{}, max(prompt, 1)), max(reply, 1))
}

// An assumer draws episodes like those of Search-R1's paper, in proportion to the settings' limits.
type assumer struct {
	author
	recipe.Settings
	needs    recipe.Needs
	random   *rand.Rand
	prompt   int
	searches float64 // on average
	step     Step
}

// In Search-R1, with up to four searches and limits of 500 tokens.
const (
	paperPrompt, paperSearches = 150, 2.85
	actionShare, actionSpread  = 0.22, 0.6 // the mean, and the deviation of the logarithm
	observationShare           = 0.94
)

// Assume draws steps whose episodes end at about so many tokens.
func Assume(s recipe.Settings, episodeTokens int) Sample {
	a := assumer{Settings: s, needs: s.Needs(), random: rand.New(rand.NewPCG(1, 1)), prompt: min(paperPrompt, max(s.Episode.Context/8, 1))}
	action, observation := actionShare*float64(s.Episode.TurnTokens), observationShare*float64(s.Episode.ObservationTokens)
	toFill := (float64(episodeTokens-a.prompt) - action) / (action + observation)
	a.searches = min(max(toFill, 1), 0.75*float64(s.Episode.Turns))

	a.Samples = min(s.Samples, mostEpisodes)
	questions := min(s.Questions, mostEpisodes/a.Samples)
	sample := Sample{Source: assumed, Scale: float64(s.Questions*s.Samples) / float64(questions*a.Samples)}
	const enoughEpisodes = 200 // for their mean length to be near its expectation
	for played := 0; played < enoughEpisodes; played += questions * a.Samples {
		a.step = Step{}
		for range questions {
			a.question()
		}
		sample.Steps = append(sample.Steps, a.step)
	}
	return sample
}

func (a *assumer) question() {
	switch {
	case a.needs.Demonstrations:
		a.episodes(1, 0)
	case a.needs.SelfPlay:
		a.episodes(min(a.SelfPlay.Proposers, mostEpisodes), 0)
		a.episodes(a.Samples, 1)
	case a.needs.Branching:
		a.tree()
	default:
		a.episodes(a.Samples, 0)
	}
}

func (a *assumer) episodes(count, wave int) {
	group := sampleGroup{wave: wave, isTrained: true}
	prompt := a.read(lm.Sequence{}, a.prompt)
	for range count {
		episode := a.act(prompt)
		for range a.drawSearches() {
			episode = a.act(a.observe(episode))
		}
		group.episodes = append(group.episodes, episode)
		if a.needs.SelfPlay {
			a.ask(2*a.prompt, a.Judge.ReplyTokens)
		}
	}
	a.step.groups = append(a.step.groups, group)
}

// tree is SLATE's: candidates for each turn, of which one is continued.
func (a *assumer) tree() {
	history := a.read(lm.Sequence{}, a.prompt)
	for turn := range a.drawSearches() + 1 {
		group := sampleGroup{wave: turn, isTrained: true}
		for range a.Samples {
			group.episodes = append(group.episodes, a.act(history))
		}
		a.step.groups = append(a.step.groups, group)
		history = a.observe(lm.Sequence{Tokens: group.episodes[0].Tokens})
	}
}

func (a *assumer) drawSearches() int {
	inThePaper, _ := slices.BinarySearch([]int{0, 10, 30, 65, 100}, 1+a.random.IntN(100)) // by their percentiles
	return min(int(math.Round(float64(inThePaper)*a.searches/paperSearches)), a.Episode.Turns)
}

func (a *assumer) act(s lm.Sequence) lm.Sequence {
	limit := float64(a.Episode.TurnTokens)
	length := actionShare * limit * math.Exp(actionSpread*a.random.NormFloat64()-actionSpread*actionSpread/2)
	s = a.write(s, min(max(int(min(length, limit)), 1), a.room(s)))
	if a.needs.Judge && !a.needs.SelfPlay {
		const aspects = 2 // the thought and the call
		for range aspects {
			a.ask(len(s.Tokens)+a.prompt, a.Judge.ReplyTokens)
		}
	}
	return s
}

func (a *assumer) observe(s lm.Sequence) lm.Sequence {
	if a.needs.Simulator {
		a.ask(2*a.prompt, a.Simulator.ReplyTokens)
	}
	share := observationShare + (1-observationShare)*(2*a.random.Float64()-1)
	return a.read(s, min(max(int(share*float64(a.Episode.ObservationTokens)), 1), a.room(s)))
}

func (a *assumer) room(s lm.Sequence) int { return a.Episode.Context - len(s.Tokens) }

// ask takes a second model's reply to fill half of its limit.
func (a *assumer) ask(prompt, limit int) {
	if a.needs.Chat {
		a.step.Asked = append(a.step.Asked, a.request(prompt, min(limit, a.Episode.Context)/2))
	}
}
