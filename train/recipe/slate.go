package recipe

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// SLATE (arXiv 2602.23440): at each step, k candidates from one history are judged and compared,
// and one is continued. Beyond Search-R1's departures:
//   - candidates are decoded freely, not inside forced tags, so a missing thought or call scores −1;
//   - a candidate with no verdict is left out, where the authors' code scores it 0;
//   - the bonus counts steps from 1, as the paper does;
//   - the loss is a mean over a step's candidates, not a sum over an episode's steps: a matter of scale;
//   - the action after the last search is free, not forced. It is neither judged nor trained.
var slate = Method{
	Name:     "slate",
	Preset:   presetSLATE,
	Needs:    func(s Settings) Needs { return Needs{Questions: true, Corpus: true, Branching: s.SLATE.Truncate} },
	Validate: validateSLATE,
	Build:    buildSLATE,
}

// SLATE holds how candidates are sampled and chosen.
type SLATE struct {
	// If true, `slate` samples several candidates for each turn from one history, compares them, and continues one.
	// If false, it judges and compares whole episodes.
	Truncate bool `yaml:"truncate"`
	// The temperature of the softmax, over the candidates' standardised rewards, by which `slate` picks the one to
	// continue. 0 always picks the best.
	ChoiceTemperature float64 `yaml:"choice_temperature"`
}

func presetSLATE(s *Settings, gpu bool) {
	PresetSearchR1(s, gpu)
	s.Reward.EM = 0
	s.Reward.Judge = Judged{Think: 1, Query: 1, Answer: 1, Bonus: 0.1}
	s.Loss.Entropy = 0
	s.Loss.Aggregation.Mode = train.SeqMeanTokenMean
	s.LoRA = LoRA{Rank: 16, Alpha: 64}
	s.Optimizer.MiniBatches = 1
	s.Episode.Observation = "\n<information>{passages}</information>\n"
	s.Engine.MicroBatch *= 2 // so that a whole tree fits, and its history is trained once
	if gpu {
		s.Questions = 32
	}
}

func validateSLATE(in Inputs) error {
	if !in.Settings.SLATE.Truncate {
		return checkRewarded(in)
	}
	if in.Settings.Episode.Turns < 1 {
		return errors.New("slate compares the candidates for each turn, so episode.turns must be at least 1, unless slate.truncate=false")
	}
	unused := func(setting string, isUnused bool) rule {
		return rule{isUnused, setting + " applies to whole episodes, and slate trains single turns: remove it, or set slate.truncate=false"}
	}
	r := in.Settings.Reward
	rules := []rule{
		unused("reward.gain", r.Gain == 0),
		unused("reward.redundancy", r.Redundancy == 0),
		unused("reward.overlong.penalty", r.Overlong.Penalty == 0),
		unused("reward.gate.rule", r.Gate.Rule == "off"),
		unused("loss.mask_observations=false", in.Settings.Loss.MaskObservations),
		unused("episode.on_full_context=drop", in.Settings.Episode.OnFullContext != rollout.LeaveOut),
	}
	for _, t := range r.terms() {
		rules = append(rules, unused("reward."+t.name, t.weight == 0 || t.isOfAnswer))
	}
	if err := firstBroken(rules); err != nil {
		return err
	}
	return checkRewarded(in)
}

func buildSLATE(b Builder) (train.Recipe, error) {
	if !b.Settings.SLATE.Truncate {
		return buildSearchR1(b)
	}
	r := b.Recipe(b.growTrees)
	r.Credit = b.Settings.Credit.comparing()
	return r, nil
}

func (b Builder) growTrees(ctx context.Context, step int) ([]rollout.Group, error) {
	drawn := draw(b.Settings, b.Tasks, step)
	trees := make([][]rollout.Group, len(drawn))
	// With more trees than this growing at once, histories would often lose their pages while their candidates are judged.
	workers := len(drawn)
	if slots := b.Settings.Engine.Slots; slots > 0 {
		workers = min(workers, max(slots/2, 1))
	}
	sampling := progress.Start("Sampling", len(drawn), "questions")
	defer sampling.End()
	err := rollout.Each(ctx, workers, func(ctx context.Context, first int) (err error) {
		for i := first; err == nil && i < len(drawn); i += workers {
			trees[i], err = b.growTree(ctx, drawn[i], step, i)
			sampling.Done()
		}
		return err
	})
	return b.Settings.shuffled(slices.Concat(trees...), step), err
}

// growTree returns a group of candidates for each step, and then the trunk.
func (b Builder) growTree(ctx context.Context, task *rollout.Task, step, place int) (groups []rollout.Group, err error) {
	ctx, cancel := context.WithCancel(ctx) // which tells the sampler that the episode is over
	defer cancel()
	last, err := b.Env.Root(ctx, task, b.Settings.seed("play", step, place))
	if err != nil {
		return nil, err
	}
	numbers := make([]int, b.Settings.Samples)
	for i := range numbers {
		numbers[i] = i
	}
	for last.End == "" {
		isJudged := len(groups) < b.Settings.Episode.Turns
		if !isJudged {
			numbers = numbers[:1]
		}
		candidates, err := b.Env.Branch(ctx, last, numbers...)
		if err != nil {
			return nil, err
		}
		chosen := 0
		if isJudged {
			group, err := b.judgeCandidates(ctx, task, candidates)
			if err == nil {
				err = b.addHookReward(ctx, step, group)
			}
			if err != nil {
				return nil, err
			}
			chosen = choose(chances(group, b.Settings.SLATE.ChoiceTemperature), b.Settings.random("choice", last.Seed))
			group[chosen].Continued = true
			groups = append(groups, group)
		}
		last = candidates[chosen]
		if err := b.Env.Execute(ctx, last); err != nil {
			return nil, err
		}
	}
	return append(groups, rollout.Group{{Task: task, First: last.Path()[1], Last: last, Role: rollout.Trunk}}), nil
}

func (b Builder) judgeCandidates(ctx context.Context, task *rollout.Task, candidates []*rollout.Turn) (rollout.Group, error) {
	group := make(rollout.Group, len(candidates))
	return group, rollout.Each(ctx, len(group), func(ctx context.Context, i int) error {
		a := &group[i]
		*a = rollout.Attempt{Task: task, First: candidates[i], Last: candidates[i], Role: rollout.Candidate}
		b.Settings.Reward.score(a)
		parts, err := b.Settings.rate(ctx, b.Helpers.Judge, task, a.Last)
		a.Reward = append(a.Reward, parts...)
		return leaveOutIfUnjudged(a, err)
	})
}

// chances is the softmax of the standardised rewards. A candidate with no verdict has no chance, unless none has one.
func chances(group rollout.Group, temperature float64) []float64 {
	var traces []*credit.Trace
	var judged []int
	for i, a := range group {
		if !a.Excluded {
			traces = append(traces, &credit.Trace{Rewards: []float64{a.Total()}})
			judged = append(judged, i)
		}
	}
	weights := make([]float64, len(group))
	if len(traces) == 0 {
		weights[0] = 1
		return weights
	}
	credit.GroupRelative(true)([][]*credit.Trace{traces})
	best := slices.MaxFunc(traces, func(a, b *credit.Trace) int { return slices.Compare(a.Advantages, b.Advantages) })
	sum := 0.0
	for i, trace := range traces {
		if trace == best {
			weights[judged[i]] = 1
		} else if temperature > 0 {
			weights[judged[i]] = math.Exp((trace.Advantages[0] - best.Advantages[0]) / temperature)
		}
		sum += weights[judged[i]]
	}
	for i := range weights {
		weights[i] /= sum
	}
	return weights
}

func choose(chances []float64, random *rand.Rand) int {
	left := random.Float64()
	for i, chance := range chances {
		left -= chance
		if left < 0 {
			return i
		}
	}
	return slices.Index(chances, slices.Max(chances)) // their sum was rounded down
}
