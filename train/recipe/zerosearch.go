package recipe

import (
	"context"
	"errors"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
)

// ZeroSearch (arXiv 2505.04588): a language model stands in for the search engine, and grows
// noisier as training goes on. Beyond Search-R1's departures:
//   - the KL term is added to the loss, where the authors' code subtracts it;
//   - a simulator serves one question, so it cannot be given another row's answer;
//   - a search that fails ends its episode and leaves it out, and is not tried for ever;
//   - a step's two updates take 160 episodes each, where the authors' code takes 256 and then 64;
//   - EM means exact match, where the paper's means that the answer holds the gold one.
var zeroSearch = Method{
	Name:     ZeroSearch,
	Preset:   presetZeroSearch,
	Needs:    func(Settings) Needs { return Needs{Questions: true, Simulator: true} },
	Validate: validateZeroSearch,
	Build:    buildZeroSearch,
}

// ZeroSearch names the recipe that trains with no corpus.
const ZeroSearch = "zerosearch"

func presetZeroSearch(s *Settings, gpu bool) {
	PresetSearchR1(s, gpu)
	s.Reward.EM = 0
	s.Reward.F1 = 1
	s.Credit.Estimator = "reinforce"
	s.Optimizer.WarmUp = 0.95
	s.Episode.Turns = 5
	s.Episode.Top = 5
	s.Episode.Passage = "Doc {number}: {heading}{text}\n"
	if gpu {
		s.Steps = 203
		s.Questions = 64
		s.Optimizer.MiniBatches = 2
		s.Episode.ObservationTokens = 2048
	}
}

func validateZeroSearch(in Inputs) error {
	if in.Settings.Reward.Recall > 0 {
		return errors.New("zerosearch makes up its search results, so they never hold a gold document: set reward.recall=0")
	}
	if in.Settings.Episode.Offers(rollout.Open) {
		return errors.New("zerosearch makes up its search results, so it has no documents to open: set episode.tools=search")
	}
	return checkRewarded(in)
}

func buildZeroSearch(b Builder) (train.Recipe, error) {
	noiseAt := func(step int) float64 { return b.Settings.Simulator.Curriculum.At(step, b.Settings.Steps) }
	play := func(ctx context.Context, d Draw) (rollout.Group, error) {
		env := *b.Env
		env.Searcher = simulator.Searcher{Settings: b.Settings.Simulator, Client: b.Helpers.Chat, Task: d.Task, Noise: noiseAt(d.Step)}
		group, err := env.Play(ctx, d.Task, d.Seed, b.Settings.Samples)
		if err != nil {
			return nil, err
		}
		return group, b.Reward(ctx, d.Step, group)
	}
	r := b.Recipe(b.EachQuestion(play))
	r.Report = func(step *train.Step) {
		step.Metrics["noise"] = noiseAt(step.Number)
		delete(step.Metrics, "recall")
	}
	return r, nil
}
