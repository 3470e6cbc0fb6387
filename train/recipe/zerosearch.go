package recipe

// ZeroSearch (arXiv 2505.04588): a language model stands in for the search engine, and grows
// noisier as training goes on. Beyond Search-R1's departures:
//   - the KL term is added to the loss, where the authors' code subtracts it;
//   - a simulator serves one question, so it cannot be given another row's answer;
//   - a search that fails ends its episode and leaves it out, and is not tried for ever;
//   - EM means exact match, where the paper's means that the answer holds the gold one.

import (
	"context"
	"errors"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
)

// ZeroSearch names the recipe that trains with no corpus.
const ZeroSearch = "zerosearch"

func zeroSearchPreset(s *Settings, gpu bool) {
	searchR1Preset(s, gpu)
	s.Reward.EM, s.Reward.F1, s.Credit.Estimator = 0, 1, "reinforce"
	s.Optimizer.WarmUp, s.Optimizer.MiniBatches = 0.95, 1
	s.Episode.Turns, s.Episode.Top, s.Episode.Passage = 5, 5, "Doc {number}: {heading}{text}\n"
	if gpu {
		s.Steps, s.Questions, s.Episode.ObservationTokens = 203, 64, 2048
	}
}

func zeroSearch(_ context.Context, b builder) (train.Recipe, error) {
	if b.Reward.Recall > 0 || b.env.Offers(rollout.Open) {
		return train.Recipe{}, errors.New("a simulator has no documents to recall or to open: set reward.recall=0 and episode.tools=search")
	}
	r := b.reinforcing(func(ctx context.Context, step int) ([]rollout.Group, error) {
		return b.play(ctx, step, func(task *rollout.Task) *rollout.Env {
			env := *b.env
			env.Searcher = simulator.Searcher{Settings: b.Simulator, Client: b.helpers.Chat, Task: task, Noise: b.Simulator.Curriculum.At(step, b.Steps)}
			return &env
		})
	})
	r.Report = func(step *train.Step) {
		step.Metrics["noise"] = b.Simulator.Curriculum.At(step.Number, b.Steps)
		delete(step.Metrics, "recall")
	}
	return r, b.Reward.check(b.tasks)
}
