package recipe

import (
	"fmt"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/guard"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/selfplay"
	"github.com/forage/forage/train/simulator"
	"github.com/forage/forage/train/synth"
)

const briefly = "Reason between <think> and </think>, then write the answer, in as few words as you can, between <answer> and </answer>."

var evalDefaults = eval.Settings{
	Samples:   1,
	RAGPrompt: "{passages}\n\nAnswer the question below with the help of these passages. " + briefly + "\n\nQuestion: {question}",
	ChainPrompt: "{passages}\n\nWork towards the answer to the question below. " +
		"Write only the next step of the reasoning, as one sentence. " +
		"If the answer is now known, begin with \"So the answer is\".\n\nQuestion: {question}",
	DecomposePrompt: "List the simple questions that must be answered on the way to the question below, one a line, and nothing else." +
		"\n\nQuestion: {question}",
	ClosedPrompt: "Answer the question below. " + briefly + "\n\nQuestion: {question}",
}

// defaults is what a method's preset starts from. It has the papers' sizes on a GPU.
// On a CPU they are cut so that a step of a small model takes minutes.
func defaults(gpu bool) Settings {
	s := Settings{
		Recipe: searchR1.Name, Seed: 1, Steps: 500, Questions: 512, Samples: 5, Temperature: 1,
		Retriever: Retriever{
			Mode: "bm25", Candidates: 20, Scan: "auto", Analyzer: "english", K1: 0.9, B: 0.4, CachedQueries: 1 << 16,
			Timeout: 120, Retries: 5, Batch: 512, Web: Web{Budget: 1000},
		},
		Episode: searchR1Protocol,
		Reward:  Reward{EM: 1, Gate: Gate{Rule: "off", KeepSteps: true}, Match: reward.BySearchR1},
		Credit:  Credit{Estimator: "grpo", Standardize: true, Gamma: 1, Lambda: 1, Whiten: true},
		Critic:  train.Valuation{LearningRate: 1e-5, WarmUp: 0.015, Clip: 0.5},
		Loss: Loss{
			Kind: "clipped", ClipLow: 0.2, ClipHigh: 0.2, DualClip: 3, RatioCap: 5, MaxShift: 0.2,
			KLEstimator: lm.K3, KLIn: "auto", MaskObservations: true, OldLogProbs: "trainer",
			Aggregation: train.Aggregation{Mode: train.TokenMean},
			Correction:  train.Correction{Level: "off", Cap: 2, RejectBy: "k1"},
		},
		Optimizer: Optimizer{
			LearningRate: 1e-6, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.01, MaxGradientNorm: 1, MiniBatches: 1,
			Epochs: 1, Decay: train.Decay{Shape: "none"},
		},
		Teacher:   Teacher{Weight: 1},
		LoRA:      LoRA{Alpha: 32},
		Engine:    Engine{Precision: "bfloat16", Attention: "auto", Kernels: "auto", DecodeChunk: 16, SharePrefixes: true},
		Sampler:   Sampler{KeyVariable: "VLLM_API_KEY", Timeout: 600, Retries: 3, Concurrency: 256},
		Eval:      evalDefaults,
		Chat:      chat.Defaults(),
		Judge:     judge.Defaults(),
		Synth:     synth.Defaults(),
		SLATE:     SLATE{Truncate: true, ChoiceTemperature: 0.7},
		Simulator: simulator.Defaults(),
		SelfPlay:  selfplay.Defaults(),
		Hooks:     hook.Settings{Timeout: 120, Concurrency: 1},
		Guard:     guard.Defaults(),
		Save:      Save{Every: 25, Keep: 2, RolloutsMiB: 2048},
	}
	if !gpu {
		s.Steps = 50
		s.Questions = 3
		s.Save.Every = 10
		s.Episode.TurnTokens = 96
		s.Episode.ObservationTokens = 320
		s.Engine.Precision = "float32"
		s.Engine.Slots = 16
		s.Engine.DecodeChunk = 8
		s.Engine.MicroBatch = 2048
	}
	return s
}

// FitContext settles a context of 0: on a GPU or on servers it holds the longest episode, within reason and the
// model's limit. It refuses a context that is longer than the model was made for.
func (s *Settings) FitContext(gpu bool, modelLimit int) error {
	switch {
	case s.Episode.Context > modelLimit:
		return fmt.Errorf("episode.context is %d, but the model was made for at most %d tokens: lower it, or raise yarn",
			s.Episode.Context, modelLimit)
	case s.Episode.Context == 0 && (gpu || len(s.Sampler.URLs) > 0):
		const prompt, least, most = 512, 4096, 32768
		e := s.Episode
		turns := min(e.Turns, most)
		longest := prompt + (turns+1)*min(e.TurnTokens, most) + turns*min(e.ObservationTokens, most)
		s.Episode.Context = min(max((longest+511)/512*512, least), most, modelLimit)
	case s.Episode.Context == 0:
		s.Episode.Context = min(2048, modelLimit)
	}
	return nil
}
