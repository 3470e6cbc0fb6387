package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/internal/toolcall"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// Validate names the first setting that is wrong.
func (s Settings) Validate() error {
	if err := s.checkNumbers(); err != nil {
		return err
	}
	rules := slices.Concat(
		s.runRules(), s.toolRules(), s.Reward.rules(), s.Credit.rules(), s.Loss.rules(), s.optimizerRules(),
		s.teacherRules(), s.Engine.rules(), s.samplerRules(), s.Retriever.rules(),
	)
	if err := firstBroken(rules); err != nil {
		return err
	}
	for _, section := range []struct {
		key string
		err error
	}{
		{"episode", s.Episode.Validate()},
		{"loss.aggregation", s.Loss.Aggregation.Validate()},
		{"loss.correction", s.Loss.Correction.Validate()},
		{"reward", s.Reward.Show.Validate()},
		{"optimizer.decay", s.Optimizer.Decay.Validate()},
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

// leastTemperature keeps every logit finite in float32, even the very low ones of the rows that pad a head.
const leastTemperature = 1e-6

// checkNumbers refuses what no setting may be, so that the rules need not.
func (s Settings) checkNumbers() error {
	for _, setting := range s.fields() {
		switch v := setting.value; {
		case isCustom(setting.key): // which its method checks
		case v.CanInt() && v.Int() < 0, v.CanFloat() && v.Float() < 0:
			return fmt.Errorf("%s is %v, and must not be negative", setting.key, v)
		case v.CanFloat() && !(v.Float() < 1e30):
			return fmt.Errorf("%s is %v, and must be a number below 1e30", setting.key, v)
		case lastPart(setting.key) == "temperature" && v.Float() > 0 && v.Float() < leastTemperature:
			return fmt.Errorf("%s is %v, and dividing by that overflows: use at least %v", setting.key, v, leastTemperature)
		}
	}
	return nil
}

// A rule is a condition on the settings, and what to say if it does not hold.
type rule struct {
	holds   bool
	message string
}

func firstBroken(rules []rule) error {
	for _, r := range rules {
		if !r.holds {
			return errors.New(r.message)
		}
	}
	return nil
}

const noLimit = math.MaxInt

func between(key string, value, least, most int) rule {
	if value < least {
		return rule{false, fmt.Sprintf("%s must be at least %d", key, least)}
	}
	return rule{value <= most, fmt.Sprintf("%s is too large: it must be at most %d", key, most)}
}

func oneOf[Text ~string](key string, value Text, allowed ...Text) rule {
	var names []string
	for _, name := range allowed {
		names = append(names, string(name))
	}
	return rule{slices.Contains(allowed, value), fmt.Sprintf("%s must be %s, and not %q", key, english.WordSeries(names, "or"), value)}
}

func (s Settings) runRules() []rule {
	return []rule{
		between("steps", s.Steps, 1, noLimit),
		between("questions", s.Questions, 1, 1<<20),
		between("samples", s.Samples, 1, 1<<16),
		between("eval.samples", s.Eval.Samples, 1, 1<<16),
		between("synth.questions.samples", s.Synth.Questions.Samples, 0, 1<<16),
		{s.YaRN == 0 || s.YaRN > 1 && s.YaRN <= 1024, "yarn must be 0, or above 1 and at most 1024"},
		{s.Temperature > 0, "temperature must be positive; for greedy evaluation, set eval.temperature=0"},
		{s.Refills == 0 || s.Samples > 1, "refills replaces groups whose rewards are all equal, so it needs samples of 2 or more"},
		{s.Refills == 0 || !s.Needs().SelfPlay, "refills does not work with self-play, which has no questions to draw: set refills=0"},
		{
			s.Refills == 0 || !s.Needs().Branching,
			"refills does not work with a method that compares single turns, as slate does with slate.truncate=true: set refills=0",
		},
		between("save.every", s.Save.Every, 1, noLimit),
		between("save.keep", s.Save.Keep, 1, noLimit),
		between("save.rollouts_mib", s.Save.RolloutsMiB, 0, 1<<40-1),
	}
}

func (s Settings) toolRules() (rules []rule) {
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		tool := s.Tools[name]
		hasOne := (tool.Command == "") != (tool.URL == "")
		rules = append(rules, rule{hasOne, "tools." + name + " needs either a command or a url: set exactly one of them"})
		if tool.Schema != "" {
			err := toolcall.Schema(tool.Schema).Validate()
			rules = append(rules,
				rule{s.Episode.Kind == rollout.Native, "tools." + name + ".schema is for native tool calls: set episode.protocol=native"},
				rule{err == nil, fmt.Sprintf("tools.%s.schema %v", name, err)},
			)
		}
	}
	return rules
}

func (r Reward) rules() []rule {
	return []rule{
		{r.Overlong.From <= r.Overlong.To, "reward.overlong.to must be at least reward.overlong.from"},
		{r.Overlong.Penalty == 0 || r.Overlong.To > 0, "reward.overlong.penalty needs reward.overlong.to, the length that pays all of it"},
		{r.Overlong.Penalty > 0 || r.Overlong.To == 0, "reward.overlong.to needs reward.overlong.penalty, which is 1 in DAPO"},
		oneOf("reward.gate.rule", r.Gate.Rule, slices.Sorted(maps.Keys(gateRules))...),
		// Settings that were written out in Go before this one existed leave it empty.
		oneOf("reward.match", cmp.Or(r.Match, reward.BySearchR1), reward.BySearchR1, reward.ByHotpotQA, reward.ByCharacters),
		{r.Command == "" || r.URL == "", "give reward.command or reward.url, not both"},
	}
}

func (c Credit) rules() []rule {
	return []rule{
		{c.Estimator != "gae", "credit.estimator is gae, which is verl's name: use ppo"},
		{c.estimator() != nil, fmt.Sprintf("credit.estimator must be grpo, rloo, reinforce or ppo, and not %q", c.Estimator)},
		{c.Gamma <= 1, "credit.gamma must be at most 1"},
		{c.Lambda <= 1, "credit.lambda must be at most 1"},
	}
}

func (l Loss) rules() []rule {
	return []rule{
		{l.ClipLow <= 1, "loss.clip_low must be at most 1"},
		{l.ClipNegative <= 1, "loss.clip_negative must be at most 1"},
		{l.DualClip == 0 || l.DualClip > 1, "loss.dual_clip must be above 1, or 0 to turn it off"},
		{l.RatioCap >= 1 || l.RatioCap == 0 && l.Kind == "", "loss.ratio_cap must be at least 1"},
		{l.MaxShift <= 1, "loss.max_shift is a difference of probabilities, and must be at most 1"},
		{l.KLEstimator != "low_var_kl", "loss.kl_estimator is low_var_kl, which is verl's name: use k3"},
		oneOf("loss.kl_estimator", l.KLEstimator, lm.KLEstimators()...),
		oneOf("loss.kl_in", l.KLIn, "auto", "loss", "reward"),
		// Settings that were written out in Go before this one existed leave it empty.
		oneOf("loss.old_logprobs", cmp.Or(l.OldLogProbs, "trainer"), "trainer", "sampler"),
		{
			!l.usesSamplerLogProbs() || l.Correction.Level == "off",
			"loss.old_logprobs=sampler needs loss.correction.level=off, since PPO's ratio is then itself the importance weight",
		},
		{
			!l.usesSamplerLogProbs() || l.MaskObservations,
			"loss.old_logprobs=sampler needs loss.mask_observations=true, since the sampler gives the tools' replies no log-probabilities",
		},
	}
}

func (s Settings) optimizerRules() []rule {
	o := s.Optimizer
	return []rule{
		{o.WarmUp <= 1, "optimizer.warm_up is a share of the steps, and must be at most 1"},
		{o.Beta1 < 1, "optimizer.beta1 must be below 1"},
		{o.Beta2 < 1, "optimizer.beta2 must be below 1"},
		{o.Epsilon > 0, "optimizer.epsilon must be positive"},
		between("optimizer.mini_batches", o.MiniBatches, 1, noLimit),
		// Settings that were written out in Go before this one existed leave it 0, and the decay's shape empty.
		{o.Epochs >= 1 || o.Decay.Shape == "", "optimizer.epochs must be at least 1"},
		between("optimizer.epochs", o.Epochs, 0, 1<<10),
		{
			o.Epochs <= 1 || !s.Needs().Demonstrations,
			"optimizer.epochs repeats one step's batch: to go through the demonstrations again, raise steps",
		},
		{s.LoRA.Alpha > 0, "lora.alpha must be positive; to train without LoRA, set lora.rank=0"},
		{s.Critic.Clip > 0, "critic.clip must be positive"},
		{
			s.Critic.WarmUp <= 1,
			"critic.warm_up is a share of the steps, and must be at most 1; to train only the critic for some steps, set critic.head_start",
		},
	}
}

func (s Settings) teacherRules() []rule {
	if s.Teacher.Model == "" {
		return nil
	}
	return []rule{
		{s.Teacher.Weight > 0, "teacher.weight must be positive; to train without a teacher, leave teacher.model empty"},
		{!s.Needs().Demonstrations, "teacher.model scores what the policy samples, and " + s.Recipe + " samples nothing: use forage train"},
		{s.Refills == 0, "refills replaces groups whose rewards are all equal, and a teacher teaches on those too: set refills=0"},
	}
}

func (e Engine) rules() []rule {
	return []rule{
		oneOf("engine.precision", e.Precision, "float32", "bfloat16"),
		oneOf("engine.attention", e.Attention, "auto", "cudnn", "portable"),
		// Settings that were written out in Go before this one existed leave it empty.
		oneOf("engine.kernels", cmp.Or(e.Kernels, "auto"), "auto", "portable", "avx2", "avx512", "avx512_bf16", "amx"),
		between("engine.slots", e.Slots, 0, 1<<16),
		between("engine.cache_tokens", e.CacheTokens, 0, 1<<40),
		between("engine.decode_chunk", e.DecodeChunk, 1, 1<<16),
		between("engine.micro_batch", e.MicroBatch, 0, 1<<20),
	}
}

func (s Settings) samplerRules() []rule {
	hasServers := len(s.Sampler.URLs) > 0
	return []rule{
		{s.Sampler.Timeout > 0, "sampler.timeout must be a positive number of seconds"},
		between("sampler.concurrency", s.Sampler.Concurrency, 1, 1<<16),
		{!hasServers || !s.Deterministic, "vLLM's sampling is not deterministic: give sampler.urls or deterministic, not both"},
		{!hasServers || !s.Reward.Show.Has(hook.Entropies), "vLLM gives no entropies: take them out of reward.show, or unset sampler.urls"},
		{s.Sampler.Lag <= 1, "sampler.lag must be 0 or 1"},
		{s.Sampler.Lag == 0 || hasServers, "sampler.lag needs sampler.urls, since a device cannot sample while it trains"},
		{
			s.Sampler.Lag == 0 || !s.Needs().Chat || s.Chat.URL != "" || s.Chat.Devices > 0,
			"with sampler.lag, the judge or simulator runs while the policy's devices train, so it needs chat.url or chat.devices",
		},
	}
}

func (r Retriever) rules() []rule {
	return []rule{
		// Settings that were written out in Go before these existed leave them empty.
		oneOf("retriever.mode", cmp.Or(r.Mode, "bm25"), "bm25", "dense", "hybrid"),
		oneOf("retriever.scan", cmp.Or(r.Scan, "auto"), "auto", "exact", "codes"),
		oneOf("retriever.layout", cmp.Or(r.Layout, "plain"), "plain", "search-r1"),
		oneOf("retriever.pooling", cmp.Or(r.Pooling, "mean"), "mean", "cls", "lasttoken"),
		between("retriever.candidates", r.Candidates, 0, 1<<16),
		between("retriever.passages", r.Passages, 0, math.MaxInt32),
		{r.K1 <= 1000, "retriever.k1 must be at most 1000"},
		{r.B <= 1, "retriever.b must be at most 1"},
		{r.Timeout > 0 && r.Timeout <= 1e6, "retriever.timeout must be positive, and at most a million seconds"},
		between("retriever.concurrency", r.Concurrency, 0, 1<<16),
		between("retriever.batch", r.Batch, 1, noLimit),
	}
}
