package recipe

import "github.com/forage/forage/train"

// StepSearch (arXiv 2505.15107), whose algorithm is StePPO: PPO with a reward on every search.
// Beyond Search-R1's departures:
//   - rewards follow the paper's formulas; settings give its code's scale and format rule;
//   - the keys' weight is the code's, since the paper gives none;
//   - a search gains only from the text that the policy was shown;
//   - GAE steps over observations, where the authors' code runs through them;
//   - a question with no keys takes them from its decomposition.
var stepSearch = Method{Name: "stepsearch", Preset: presetStepSearch, Validate: checkRewarded, Build: buildSearchR1}

func presetStepSearch(s *Settings, gpu bool) {
	PresetSearchR1(s, gpu)
	s.Reward = Reward{F1: 1, Keys: 0.618, Gain: 1, Redundancy: 1, Gate: Gate{Rule: "deliberate", KeepSteps: true}, Match: s.Reward.Match}
	s.Credit.Estimator = ppo
	s.Loss.Aggregation.Mode = train.SeqMeanTokenMean
	s.Optimizer.LearningRate = 7e-7
	s.Critic.LearningRate = 7e-6
	s.Episode.Turns = 5
	s.Samples = 1
	s.Questions = 8
	if gpu {
		s.Questions = 256
		s.Optimizer.MiniBatches = 4
		s.Episode.TurnTokens = 800
		s.Episode.ObservationTokens = 800
	}
}
