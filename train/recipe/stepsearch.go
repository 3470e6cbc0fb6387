package recipe

// StepSearch (arXiv 2505.15107), whose algorithm is StePPO: PPO with a reward on every search.
// Beyond Search-R1's departures:
//   - rewards follow the paper's formulas; settings give its code's scale and format rule;
//   - the keys' weight is the code's, since the paper gives none;
//   - a search gains only from the text that the policy was shown;
//   - GAE steps over observations, where the authors' code runs through them;
//   - a question with no keys takes them from its decomposition.

import "github.com/forage/forage/train"

func stepSearchPreset(s *Settings, gpu bool) {
	searchR1Preset(s, gpu)
	s.Reward = Reward{F1: 1, Keys: 0.618, Gain: 1, Redundancy: 1, Gate: Gate{Rule: "deliberate", KeepSteps: true}}
	s.Credit.Estimator, s.Loss.Aggregation.Mode = ppo, train.SeqMeanTokenMean
	s.Optimizer.LearningRate, s.Critic.LearningRate = 7e-7, 7e-6
	s.Episode.Turns, s.Samples, s.Questions = 5, 1, 8
	if gpu {
		s.Questions, s.Optimizer.MiniBatches = 256, 4
		s.Episode.TurnTokens, s.Episode.ObservationTokens = 800, 800
	}
}
