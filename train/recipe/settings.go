// Package recipe holds the settings of a run, and builds each method from them.
package recipe

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/guard"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/selfplay"
	"github.com/forage/forage/train/simulator"
	"github.com/forage/forage/train/synth"
)

// Settings is everything that decides a run. The comments of its fields are the text of docs/settings.md.
type Settings struct {
	Recipe string   `yaml:"recipe"` // the method; `forage sft` sets it to `sft`
	Model  string   `yaml:"model"`  // a hub name, a checkpoint's folder or a run
	Data   []string `yaml:"data"`   // one file or a list; `searchmaster` takes none
	Index  string   `yaml:"index"`  // [what is searched](search.md). If empty, the paragraphs inside the data are indexed

	Seed          uint64  `yaml:"seed"`          // decides the order of the data, the samples and a new adapter
	Deterministic bool    `yaml:"deterministic"` // two runs on one machine match bit for bit; decoding then waits for searches
	Steps         int     `yaml:"steps"`         // to train for; `sft`: 100, 20
	TokenBudget   int     `yaml:"token_budget"`  // end the run sooner, with the step at which it has [sampled](training.md#metrics) so many tokens; 0 is no limit
	Questions     int     `yaml:"questions"`     // a step; for `searchmaster`, seeds to keep; for `sft`, demonstrations: 32, 2
	Samples       int     `yaml:"samples"`       // episodes a question
	Refills       int     `yaml:"refills"`       // how often a group without signal is replaced by one on a fresh question
	Temperature   float64 `yaml:"temperature"`   // of sampling and of the trained probabilities. There is no top-p or top-k, which would bias the ratios

	Retriever Retriever          `yaml:"retriever"`
	Episode   rollout.Protocol   `yaml:"episode"`
	Reward    Reward             `yaml:"reward"`
	Credit    Credit             `yaml:"credit"`
	Loss      Loss               `yaml:"loss"`
	Optimizer Optimizer          `yaml:"optimizer"`
	Critic    train.Valuation    `yaml:"critic"`
	LoRA      LoRA               `yaml:"lora"`
	Engine    Engine             `yaml:"engine"`
	Sampler   Sampler            `yaml:"sampler"`
	Eval      eval.Settings      `yaml:"eval"`
	Chat      chat.Settings      `yaml:"chat"`
	Judge     judge.Settings     `yaml:"judge"`
	SLATE     SLATE              `yaml:"slate"`
	Simulator simulator.Settings `yaml:"simulator"`
	SelfPlay  selfplay.Settings  `yaml:"selfplay"`
	Synth     synth.Settings     `yaml:"synth"`
	Tools     map[string]*Tool   `yaml:"tools"`
	Hooks     hook.Settings      `yaml:"hooks"`
	Guard     guard.Settings     `yaml:"guard"`
	Save      Save               `yaml:"save"`

	// Custom holds the settings that a method adds, if any. Its preset sets this to a pointer to a new struct,
	// whose fields are then set as custom.TAG, by their yaml tags, and are stored with a run like any other.
	Custom any `yaml:"custom"`
}

// Loss holds the numbers of lm.Objective, and how tokens are weighed.
type Loss struct {
	ClipLow          float64           `yaml:"clip_low"`           // the ratio is clipped to at least 1 − this
	ClipHigh         float64           `yaml:"clip_high"`          // and to at most 1 + this
	ClipNegative     float64           `yaml:"clip_negative"`      // replaces `clip_low` where the advantage is negative, unless it is 0
	DualClip         float64           `yaml:"dual_clip"`          // bounds the loss of a negative advantage at this multiple; 0 is off, and 3 is usual
	Entropy          float64           `yaml:"entropy"`            // the weight of the entropy bonus; `sft`: 0
	KL               float64           `yaml:"kl"`                 // towards the starting model; at 0 (`sft`), no reference is loaded and `kl` is not logged
	KLEstimator      lm.KLEstimator    `yaml:"kl_estimator"`       // `k1`, `abs`, `k2` or `k3`; a `+` after it keeps its value and takes k2's gradient
	KLIn             string            `yaml:"kl_in"`              // `loss`, or `reward`, where it is always k1; `auto` is `reward` under `ppo`
	MaskObservations bool              `yaml:"mask_observations"`  // false also trains what the tools replied, which the papers find harmful
	SkipSilentGroups bool              `yaml:"skip_silent_groups"` // Leaves out [groups whose advantages are all zero](training.md#skipping-silent-groups), and keeps the normaliser, so that only their KL and entropy terms are lost
	OldLogProbs      string            `yaml:"old_logprobs"`       // Where the ratio's [old log-probabilities](training.md#old-log-probabilities) come from: the `trainer`, or the `sampler` (verl's bypass mode)
	Aggregation      train.Aggregation `yaml:"aggregation"`
	Correction       train.Correction  `yaml:"correction"`
}

func (l Loss) usesSamplerLogProbs() bool { return l.OldLogProbs == "sampler" }

// Optimizer holds AdamW and its schedule.
type Optimizer struct {
	LearningRate    float64 `yaml:"learning_rate"`     // the policy's; `sft`: 1e-5, 2e-4. LoRA usually needs ten times more
	WarmUp          float64 `yaml:"warm_up"`           // the share of `steps` over which the rate rises (`sft`: 0.05); it is constant after
	Beta1           float64 `yaml:"beta1"`             // of AdamW's mean
	Beta2           float64 `yaml:"beta2"`             // of its mean square
	Epsilon         float64 `yaml:"epsilon"`           // added to its divisor
	WeightDecay     float64 `yaml:"weight_decay"`      // on every trained tensor
	MaxGradientNorm float64 `yaml:"max_gradient_norm"` // 0 is no clipping
	MiniBatches     int     `yaml:"mini_batches"`      // updates a step, each on whole groups (`sft`: 1)
}

// LoRA is off while its rank is 0.
type LoRA struct {
	Rank  int     `yaml:"rank"`  // if not 0, train an adapter on every projection, and nothing else
	Alpha float64 `yaml:"alpha"` // the adapter is scaled by alpha / rank
}

// Engine trades memory for speed. Slots, a cache and a micro-batch of 0 are left to the memory plan.
type Engine struct {
	Precision     string `yaml:"precision"`      // of matrix products and the cache; master weights and moments are always float32
	Attention     string `yaml:"attention"`      // `cudnn` or `portable`; `auto` is cuDNN on a GPU in bfloat16, for heads of up to 128
	Kernels       string `yaml:"kernels"`        // Which kernels a CPU computes with. `auto` takes the fastest tuned ones that the processor runs, `portable` takes plain XLA, and `avx2`, `avx512`, `avx512_bf16` or `amx` forces that set. A GPU takes only `auto` or `portable`
	Slots         int    `yaml:"slots"`          // Episodes decoded at once on each device. 0 leaves it to the [plan](memory.md)
	CacheTokens   int    `yaml:"cache_tokens"`   // Tokens of keys and values that each device caches for sampling, which is never less than one context. 0 leaves it to the [plan](memory.md)
	DecodeChunk   int    `yaml:"decode_chunk"`   // tokens decoded between chances to start another episode
	MicroBatch    int    `yaml:"micro_batch"`    // the most tokens trained at once; never less than the context. 0 leaves it to the plan
	SharePrefixes bool   `yaml:"share_prefixes"` // compute a shared prefix once in training
}

// Sampler names the vLLM servers that sample the policy. With none, it is sampled where it is trained.
type Sampler struct {
	URLs        []string `yaml:"urls"`         // [vLLM servers](scaling.md#rollouts-on-vllm-servers) that sample the policy: one, or a list. With them, a `loss.correction.level` of `off` acts as `token`, unless `loss.old_logprobs` is `sampler`
	Model       string   `yaml:"model"`        // the servers' name for the model, if it is not its own
	Adapters    string   `yaml:"adapters"`     // a folder for adapters, which the servers can read under the same path
	KeyVariable string   `yaml:"key_variable"` // the variable that holds their key, if any
	Timeout     float64  `yaml:"timeout"`      // seconds that a server may take over one attempt
	Retries     int      `yaml:"retries"`      // further attempts, after which the server is given up
	Concurrency int      `yaml:"concurrency"`  // requests under way at once on each server
	Lag         int      `yaml:"lag"`          // 1 has them [play the next step](scaling.md#sampling-while-training) during the update
}

// Save says which checkpoints a run keeps. The last step is always saved.
type Save struct {
	Every       int `yaml:"every"`        // steps between checkpoints (`sft`: 50); the last step is always saved
	Keep        int `yaml:"keep"`         // the last checkpoints that are kept, beside the best
	RolloutsMiB int `yaml:"rollouts_mib"` // the most that saved episodes may take
}

// A Tool is one of the user's own, behind a command or a URL.
type Tool struct {
	Command     string `yaml:"command"`     // [a tool of your own](hooks.md#a-tool)
	URL         string `yaml:"url"`         // the same, behind a URL
	Description string `yaml:"description"` // a line before the prompt
}
