package recipe

import (
	"context"
	"errors"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// Search-R1 (arXiv 2503.09516): the model thinks, searches and answers. It earns 1 for an exact match and nothing else,
// and GRPO compares the episodes of one question. What the search engine returned is not trained.
//
// It departs from the paper and its code in that:
//   - the reminder and the default prompt are our own words, and the retriever is the user's;
//   - the sampled tokens are trained, not a cut and re-encoded copy of their text;
//   - the answer comes from the last action alone, never from the prompt's tags;
//   - of a tag that is opened twice, the later one counts;
//   - by default a long observation is cut inside its passages, and a long episode is ended, not cut;
//   - under credit.estimator=ppo, GAE steps over observations, where the authors' code runs through them;
//   - one normaliser serves a whole mini-batch, whatever the micro-batches.
var searchR1 = Method{Name: "search-r1", Preset: PresetSearchR1, Validate: checkRewarded, Build: buildSearchR1}

// searchR1Protocol is where every method's episodes start from.
var searchR1Protocol = rollout.Protocol{
	Kind: rollout.Tags,
	Prompt: "Find the answer to the question below. You have a search engine.\n" +
		"Begin every step by reasoning between <think> and </think>. Then do one of two things:\n" +
		"- To look something up, write a query between <search> and </search>. " +
		"The results will follow between <information> and </information>.\n" +
		"- To finish, write the answer, in as few words as you can, between <answer> and </answer>.\n\n" +
		"Question: {question}",
	Observation:  "\n\n<information>{passages}</information>\n\n",
	Passage:      "Doc {number}(Title: {title}) {text}\n",
	Reminder:     "\nThat was neither a search nor an answer. I must put a query in search tags, or the answer in answer tags.\n",
	ForcedAnswer: "\nThere is no room to go on, so I answer now.\n<answer>",
	Forgotten:    "(Left out, to make room.)",
	Thinking:     "auto",
	PageTitle:    "{title}, page {page} of {pages}",
	ToolError:    "Error: {cause}.",

	Tools:             "search",
	Turns:             4,
	ParallelCalls:     4,
	Top:               3,
	TurnTokens:        500,
	ObservationTokens: 500,
	AnswerTokens:      32,
	OnFullContext:     rollout.ForceAnswer,
}

// PresetSearchR1 gives settings Search-R1's reward, estimator and loss. Most methods' presets start with it.
func PresetSearchR1(s *Settings, gpu bool) {
	s.Samples = 5
	s.Reward.EM = 1
	s.Credit.Estimator = "grpo"
	s.Loss.MaskObservations = true
	s.Loss.KL = 0.001
	s.Loss.Entropy = 0.001
	s.Loss.DualClip = 0
	s.Optimizer.LearningRate = 1e-6
	s.Optimizer.WarmUp = 0.285
	if gpu {
		s.Optimizer.MiniBatches = 10 // of 256 episodes
	}
}

// errUnrewarded does not stop Prepare, since the loop may yet be given a reward as Helpers.Reward.
var errUnrewarded = errors.New("every weight under reward is 0, so there is nothing to learn from: set one, such as reward.em=1")

func checkRewarded(in Inputs) error {
	if in.Settings.Reward.isZero() && !in.Settings.Reward.HasHook() {
		return errUnrewarded
	}
	return nil
}

func buildSearchR1(b Builder) (train.Recipe, error) {
	play := func(ctx context.Context, d Draw) (rollout.Group, error) {
		group, err := b.Env.Play(ctx, d.Task, d.Seed, b.Settings.Samples)
		if err != nil {
			return nil, err
		}
		return group, b.Reward(ctx, d.Step, group)
	}
	return b.Recipe(b.EachQuestion(play)), nil
}
