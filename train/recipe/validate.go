package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/forage/forage/model/lm"
)

// Validate names the first setting that is wrong.
func (s Settings) Validate() error {
	for _, setting := range s.fields() {
		if isCustom(setting.key) { // which its method checks
			continue
		}
		if v := setting.value; v.CanInt() && v.Int() < 0 || v.CanFloat() && !(v.Float() >= 0 && v.Float() < 1e30) {
			return fmt.Errorf("%s is %v, and must be a number that is not negative", setting.key, v)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		if tool := s.Tools[name]; (tool.Command == "") == (tool.URL == "") {
			return fmt.Errorf("tools.%s needs either a command or a url", name)
		}
	}
	// Settings that were written out in Go before these two existed leave them empty.
	oldLogProbs, kernels := cmp.Or(s.Loss.OldLogProbs, "trainer"), cmp.Or(s.Engine.Kernels, "auto")
	for _, rule := range []struct {
		holds   bool
		message string
	}{
		{s.Steps > 0, "steps must be at least 1"},
		{s.Questions > 0, "questions must be at least 1"},
		{s.Samples > 0 && s.Eval.Samples > 0, "samples and eval.samples must be at least 1"},
		{s.Temperature > 0, "temperature must be positive; eval.temperature is the one that can be 0"},
		{s.Loss.ClipLow <= 1 && s.Loss.ClipNegative <= 1, "loss.clip_low and loss.clip_negative must be at most 1"},
		{s.Loss.DualClip == 0 || s.Loss.DualClip > 1, "loss.dual_clip must be above 1, or 0 to turn it off"},
		{slices.Contains(lm.KLEstimators(), s.Loss.KLEstimator), fmt.Sprint("loss.kl_estimator must be one of ", lm.KLEstimators())},
		{slices.Contains([]string{"auto", "loss", "reward"}, s.Loss.KLIn), "loss.kl_in must be auto, loss or reward"},
		{oldLogProbs == "trainer" || oldLogProbs == "sampler", "loss.old_logprobs must be trainer or sampler"},
		{
			!s.Loss.usesSamplerLogProbs() || s.Loss.Correction.Level == "off",
			"loss.old_logprobs=sampler needs loss.correction.level=off, since the ratio is then already to the sampler's probability",
		},
		{
			!s.Loss.usesSamplerLogProbs() || s.Loss.MaskObservations,
			"loss.old_logprobs=sampler needs loss.mask_observations=true, since the sampler gives observations no log-probabilities",
		},
		{gateRules[s.Reward.Gate.Rule] != nil, "reward.gate.rule must be off, deliberate or answered"},
		{s.Credit.estimator() != nil, "credit.estimator must be grpo, rloo, reinforce or ppo"},
		{s.Credit.Gamma <= 1 && s.Credit.Lambda <= 1, "credit.gamma and credit.lambda must be at most 1"},
		{s.Critic.Clip > 0, "critic.clip must be positive"},
		{s.Critic.WarmUp <= 1, "critic.warm_up is a share of the steps, and must be at most 1; critic.head_start counts steps"},
		{s.Optimizer.WarmUp <= 1, "optimizer.warm_up is a share of the steps, and must be at most 1"},
		{s.Optimizer.Beta1 < 1 && s.Optimizer.Beta2 < 1, "optimizer.beta1 and optimizer.beta2 must be below 1"},
		{s.Optimizer.Epsilon > 0, "optimizer.epsilon must be positive"},
		{s.Optimizer.MiniBatches > 0, "optimizer.mini_batches must be at least 1"},
		{s.LoRA.Alpha > 0, "lora.alpha must be positive"},
		{s.Engine.Precision == "float32" || s.Engine.Precision == "bfloat16", "engine.precision must be float32 or bfloat16"},
		{slices.Contains([]string{"auto", "cudnn", "portable"}, s.Engine.Attention), "engine.attention must be auto, cudnn or portable"},
		{
			slices.Contains([]string{"auto", "portable", "avx2", "avx512", "avx512_bf16", "amx"}, kernels),
			"engine.kernels must be auto, portable, avx2, avx512, avx512_bf16 or amx",
		},
		{s.Engine.DecodeChunk > 0, "engine.decode_chunk must be at least 1"},
		{max(s.Engine.Slots, s.Engine.DecodeChunk, s.Samples, s.Eval.Samples, s.Synth.Questions.Samples) <= 1<<16, "samples, eval.samples, synth.questions.samples, engine.slots and engine.decode_chunk must be at most 65536"},
		{max(s.Engine.MicroBatch, s.Questions) <= 1<<20, "questions and engine.micro_batch must be at most 1048576"},
		{s.Engine.CacheTokens <= 1<<40, "engine.cache_tokens is too large"},
		{s.Sampler.Timeout > 0 && s.Sampler.Concurrency > 0 && s.Sampler.Concurrency <= 1<<16, "sampler.timeout must be positive, and sampler.concurrency from 1 to 65536"},
		{len(s.Sampler.URLs) == 0 || !s.Deterministic, "servers do not repeat to the bit: give sampler.urls or deterministic, not both"},
		{s.Sampler.Lag <= 1, "sampler.lag must be 0 or 1"},
		{s.Sampler.Lag == 0 || len(s.Sampler.URLs) > 0, "sampler.lag needs sampler.urls, since a device cannot sample while it trains"},
		{
			s.Sampler.Lag == 0 || !s.Needs().Chat || s.Chat.URL != "" || s.Chat.Devices > 0,
			"with sampler.lag, the second model works during updates, so it needs chat.url or chat.devices",
		},
		{s.Reward.Command == "" || s.Reward.URL == "", "give reward.command or reward.url, not both"},
		{s.Refills == 0 || s.Samples > 1 && !s.Needs().SelfPlay && !s.Needs().Branching, "refills needs groups of whole episodes on given questions, and 2 samples or more"},
		{s.Save.RolloutsMiB < 1<<40, "save.rollouts_mib is too large"},
		{s.Save.Every > 0 && s.Save.Keep > 0, "save.every and save.keep must be at least 1"},
	} {
		if !rule.holds {
			return errors.New(rule.message)
		}
	}
	for _, section := range []struct {
		key string
		err error
	}{
		{"retriever", s.Retriever.validate()},
		{"episode", s.Episode.Validate()},
		{"loss.aggregation", s.Loss.Aggregation.Validate()},
		{"loss.correction", s.Loss.Correction.Validate()},
		{"eval", s.Eval.Validate()},
		{"chat", s.Chat.Validate()},
		{"judge", s.Judge.Validate()},
		{"simulator", s.Simulator.Validate()},
		{"selfplay", s.SelfPlay.Validate()},
		{"synth", s.Synth.Validate()},
		{"hooks", s.Hooks.Validate()},
		{"guard", s.Guard.Validate()},
	} {
		if section.err != nil {
			return fmt.Errorf("%s.%w", section.key, section.err)
		}
	}
	return nil
}
