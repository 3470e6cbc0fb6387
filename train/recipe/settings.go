// Package recipe holds the settings of a run, and builds each method from them.
package recipe

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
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
	// The training method: `search-r1`, `s3-r1`, `stepsearch`, `slate`, `zerosearch`, `searchmaster`, or one that your own program
	// registers. Its preset changes the other defaults. `forage sft` sets it to `sft`.
	Recipe string `yaml:"recipe"`
	// The model to start from: a Hugging Face hub name, a checkpoint's folder or a run (verl's `model.path`).
	Model string `yaml:"model"`
	// Where the [base model](runs.md#moving-a-run) is now, if `model` is a LoRA adapter whose base has moved without it.
	Base string `yaml:"base"`
	// The factor by which [YaRN](long-episodes.md#yarn) stretches the model's context, such as 4 for Qwen2.5 and Qwen3. Checkpoints and
	// exports keep it. 0 leaves the model as its config describes it.
	YaRN float64 `yaml:"yarn"`
	// One [file of questions](data.md), a folder or a pattern of shards, or a list of those (verl's `train_files`). For `sft` the files
	// hold demonstrations, and `searchmaster` takes none.
	Data []string `yaml:"data"`
	// If true, a row that cannot be used as a question is counted and left out. If false, it stops the command.
	SkipBadRows bool `yaml:"skip_bad_rows"`
	// [What is searched](search.md): an index's folder, a retriever's URL, `web:serper` or `web:serpapi`. If it is empty, the paragraphs
	// inside the data are indexed.
	Index string `yaml:"index"`

	// The random seed, which decides the order of the data, the sampled tokens and the first weights of a new LoRA adapter.
	Seed uint64 `yaml:"seed"`
	// If true, two runs on one machine match bit for bit. That is slower, since decoding then waits for searches,
	// and it does not work with `sampler.urls`.
	Deterministic bool `yaml:"deterministic"`
	// Training steps in the whole run (verl's `total_training_steps`). Each samples a batch of episodes and trains on it. For `sft` the
	// default is 100 on a GPU and 20 on a CPU.
	Steps int `yaml:"steps"`
	// Ends the run early, after the step in which its total of [sampled tokens](watching.md#metrics) reaches this number. 0 is no limit.
	TokenBudget int `yaml:"token_budget"`
	// Questions in each training step (verl's `train_batch_size`). For `searchmaster` it counts the seed documents to keep. For `sft` it
	// counts demonstrations, and the default is 32 on a GPU and 2 on a CPU.
	Questions int `yaml:"questions"`
	// Episodes sampled for each question, which form one group (verl's `rollout.n`, TRL's `num_generations`). For `slate` it counts the
	// candidates for each turn.
	Samples int `yaml:"samples"`
	// The most rounds of dynamic sampling in each step (verl's `filter_groups`). Each round replaces every group whose rewards are all
	// equal with a group on a fresh question. 0 turns it off.
	Refills int `yaml:"refills"`
	// The sampling temperature in training, which must be at least 1e-6. The trained log-probabilities are computed at the same
	// temperature. There is no top-p or top-k, which would bias the probability ratios.
	Temperature float64 `yaml:"temperature"`

	Columns   dataset.Columns    `yaml:"columns"`
	Retriever Retriever          `yaml:"retriever"`
	Episode   rollout.Protocol   `yaml:"episode"`
	Reward    Reward             `yaml:"reward"`
	Credit    Credit             `yaml:"credit"`
	Loss      Loss               `yaml:"loss"`
	Optimizer Optimizer          `yaml:"optimizer"`
	Critic    train.Valuation    `yaml:"critic"`
	Teacher   Teacher            `yaml:"teacher"`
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
	Log       Log                `yaml:"log"`

	// Custom holds the settings that a method adds, if any. Its preset sets this to a pointer to a new struct,
	// whose fields are then set as custom.TAG, by their yaml tags, and are stored with a run like any other.
	// Copies of the settings share that struct, so only the preset may write to it.
	Custom any `yaml:"custom"`
}

// Loss holds the numbers of lm.Objective, and how tokens are weighed.
type Loss struct {
	// [The policy's loss](estimators.md#the-loss): `clipped`, which is PPO's and GRPO's, `cispo`, `dppo` or `gspo` (verl's `loss_mode`).
	// It changes the defaults of the clips and of `loss.ratio_cap`.
	Kind string `yaml:"kind"`
	// The lower range of PPO's clip, from 0 to 1 (verl's `clip_ratio_low`). The ratio of a token's new to its old
	// probability is clipped to at least 1 minus this. For `gspo` the default is 3e-4.
	ClipLow float64 `yaml:"clip_low"`
	// The upper range of PPO's clip (verl's `clip_ratio_high`). The ratio of a token's new to its old probability is
	// clipped to at most 1 plus this. For `gspo` the default is 4e-4.
	ClipHigh float64 `yaml:"clip_high"`
	// The lower range of PPO's clip for tokens whose advantage is negative, from 0 to 1. At 0, they use `loss.clip_low` like the others.
	ClipNegative float64 `yaml:"clip_negative"`
	// Caps the loss of a token whose advantage is negative at this multiple of the advantage's size (verl's `clip_ratio_c`). It must be
	// above 1, and 3 is usual. 0 turns it off.
	DualClip float64 `yaml:"dual_clip"`
	// The largest ratio of new to old probability by which `cispo` and `dppo` weigh a token. It must be at least 1. For `dppo` the default
	// is 20.
	RatioCap float64 `yaml:"ratio_cap"`
	// How far `dppo` lets a token's probability move in the direction of its advantage, before the token is left out (δ in its paper).
	MaxShift float64 `yaml:"max_shift"`
	// The weight of the entropy bonus (verl's `entropy_coeff`). For `sft` the default is 0.
	Entropy float64 `yaml:"entropy"`
	// The weight of the KL penalty towards the reference model, which is the model that the run started from (verl's `kl_loss_coef` or
	// `kl_coef`, TRL's `beta`). At 0, the default for `sft`, no reference model is loaded and the metric `kl` is not logged.
	KL float64 `yaml:"kl"`
	// How the KL penalty in the loss is estimated: `k1`, `abs`, `k2` or `k3` (verl's `kl_loss_type`). With a `+` after it, as in `k3+`, an
	// estimator keeps its value and takes the gradient of `k2`.
	KLEstimator lm.KLEstimator `yaml:"kl_estimator"`
	// Where the KL penalty is applied: in the `loss`, or in each token's `reward`, where its estimator is always `k1`. `auto` means
	// `reward` if `credit.estimator` is `ppo`, and otherwise `loss`.
	KLIn string `yaml:"kl_in"`
	// If true, the tools' replies are left out of the loss (Search-R1's `state_masking`). If false, they are trained like sampled tokens,
	// which the papers find harmful.
	MaskObservations bool `yaml:"mask_observations"`
	// If true, the policy is not trained on [groups whose advantages are all zero](estimators.md#skipping-silent-groups). Their tokens
	// still count in the loss's normaliser, so the other tokens' weights are unchanged. Their KL and entropy terms are lost, and
	// a mini-batch that is wholly skipped takes no optimiser step.
	SkipSilentGroups bool `yaml:"skip_silent_groups"`
	// Where the [old log-probabilities](estimators.md#old-log-probabilities) in PPO's ratio come from: the `trainer`, which computes them
	// again, or the `sampler` (verl's bypass mode).
	OldLogProbs string            `yaml:"old_logprobs"`
	Aggregation train.Aggregation `yaml:"aggregation"`
	Correction  train.Correction  `yaml:"correction"`
}

func (l Loss) usesSamplerLogProbs() bool { return l.OldLogProbs == "sampler" }

// Optimizer holds AdamW and its schedule.
type Optimizer struct {
	// The policy's learning rate after the warm-up (verl's `actor.optim.lr`). LoRA usually needs ten times more than full tuning. For `sft`
	// the default is 1e-5 on a GPU and 2e-4 on a CPU.
	LearningRate float64 `yaml:"learning_rate"`
	// The share of `steps`, from 0 to 1, over which the learning rate rises linearly (verl's `lr_warmup_steps_ratio`). After that it
	// follows `optimizer.decay.shape`. For `sft` the default is 0.05.
	WarmUp float64 `yaml:"warm_up"`
	// AdamW's decay rate for its running mean of the gradient. It must be below 1.
	Beta1 float64 `yaml:"beta1"`
	// AdamW's decay rate for its running mean of the squared gradient. It must be below 1.
	Beta2 float64 `yaml:"beta2"`
	// The small positive number that AdamW adds to its divisor.
	Epsilon float64 `yaml:"epsilon"`
	// AdamW's weight decay. It applies to every trained tensor, biases and norms included.
	WeightDecay float64 `yaml:"weight_decay"`
	// The norm to which a larger gradient is scaled down (verl's `grad_clip`). 0 turns clipping off.
	MaxGradientNorm float64 `yaml:"max_gradient_norm"`
	// Optimiser updates in each step, each on its own share of the step's groups, which are never split. It equals verl's
	// `train_batch_size` divided by its `ppo_mini_batch_size`. For `sft` the default is 1.
	MiniBatches int `yaml:"mini_batches"`
	// Passes over each step's mini-batches, in the same order (verl's `ppo_epochs`, TRL's `num_iterations`). The advantages and the old
	// log-probabilities stay those of the first pass.
	Epochs int         `yaml:"epochs"`
	Decay  train.Decay `yaml:"decay"`
}

// Teacher names a model to distil.
type Teacher struct {
	// [A model to learn from](estimators.md#learning-from-a-teacher), which scores the policy's own samples: a Hugging Face hub name, a
	// checkpoint's folder or a run. It must have the policy's tokenizer.
	Model string `yaml:"model"`
	// The factor by which the teacher's log-probability of a sampled token, less the policy's, is added to that token's advantage.
	Weight float64 `yaml:"weight"`
}

// LoRA is off while its rank is 0.
type LoRA struct {
	// The rank of a LoRA adapter on every projection, which is then all that is trained. 0 trains the whole model.
	Rank int `yaml:"rank"`
	// LoRA's alpha, which must be above 0. The adapter's output is scaled by `lora.alpha` / `lora.rank`.
	Alpha float64 `yaml:"alpha"`
}

// Engine trades memory for speed. Slots, a cache and a micro-batch of 0 are left to the memory plan.
type Engine struct {
	// The number type of matrix products and of the KV cache: `bfloat16` or `float32`. Master weights and the
	// optimiser's moments are always float32.
	Precision string `yaml:"precision"`
	// The implementation of attention: `cudnn`, `portable` (plain XLA) or `auto`. `auto` takes cuDNN on a GPU in
	// bfloat16, for a head size of up to 128, and on an H100 or H200 also for Qwen3.5's 256.
	Attention string `yaml:"attention"`
	// Which kernels a CPU computes with. `auto` takes the fastest tuned ones that the processor runs, `portable` takes plain XLA, and
	// `avx2`, `avx512`, `avx512_bf16` or `amx` forces that set. A GPU takes only `auto` or `portable`.
	Kernels string `yaml:"kernels"`
	// The most episodes that each device decodes at once (vLLM's `max_num_seqs`). 0 leaves it to the [memory plan](planning.md#memory).
	Slots int `yaml:"slots"`
	// The size of each device's KV cache for sampling, in tokens. It is never less than `episode.context`. 0 leaves
	// it to the [memory plan](planning.md#memory).
	CacheTokens int `yaml:"cache_tokens"`
	// Tokens that each running episode decodes before a waiting episode gets a chance to start.
	DecodeChunk int `yaml:"decode_chunk"`
	// The most tokens that a device trains in one forward and backward pass (verl's `ppo_max_token_len_per_gpu`). It is never less than
	// `episode.context`. 0 leaves it to the [memory plan](planning.md#memory).
	MicroBatch int `yaml:"micro_batch"`
	// If true, training computes a prefix that several sequences share, such as a group's prompt, only once.
	SharePrefixes bool `yaml:"share_prefixes"`
}

// Sampler names the vLLM servers that sample the policy. With none, it is sampled where it is trained.
type Sampler struct {
	// The URL of a [vLLM server](scaling.md#rollouts-on-vllm-servers) that samples the policy, or a list of them; if there is none, the
	// training devices sample. Servers turn importance weights on: a `loss.correction.level` of `off` then acts as `token`, unless
	// `loss.old_logprobs` is `sampler`.
	URLs []string `yaml:"urls"`
	// The name under which the vLLM servers serve the model. If it is empty, the model's own name is used.
	Model string `yaml:"model"`
	// The folder in which LoRA adapters are written for the vLLM servers, which must be able to read it under the
	// same path. Training with `sampler.urls` needs it.
	Adapters string `yaml:"adapters"`
	// The environment variable that holds the vLLM servers' API key, if they need one.
	KeyVariable string `yaml:"key_variable"`
	// Seconds that a vLLM server may take over one attempt at a request.
	Timeout float64 `yaml:"timeout"`
	// How many times a request to a vLLM server is tried again after a temporary failure. After that, its episodes move to the other
	// servers until it answers again.
	Retries int `yaml:"retries"`
	// The most requests under way at once on each vLLM server.
	Concurrency int `yaml:"concurrency"`
	// How many steps sampling runs ahead of training: 0 or 1. At 1, the servers of `sampler.urls` [sample the next
	// step](scaling.md#sampling-while-training) during the update (verl's one-step off-policy trainer).
	Lag int `yaml:"lag"`
}

// Save says which checkpoints a run keeps. The last step is always saved.
type Save struct {
	// Steps between checkpoints (verl's `save_freq`). The last step is always saved. For `sft` the default is 50.
	Every int `yaml:"every"`
	// How many of the latest checkpoints are kept, at least 1. The best checkpoint is kept as well.
	Keep int `yaml:"keep"`
	// The most disk space that a run's saved episodes may take, in MiB. Beyond it, those of older steps are deleted.
	RolloutsMiB int `yaml:"rollouts_mib"`
}

// Log names where a run's metrics go, beside its folder.
type Log struct {
	// A command that is [given each step's metrics](watching.md#other-dashboards) as a line of JSON, such as a logger for
	// Weights & Biases. If it is slow or fails, that is reported and the run goes on.
	Command string `yaml:"command"`
}

// A Tool is one of the user's own, behind a command or a URL.
type Tool struct {
	// The command that runs [a tool of your own](hooks.md#a-tool), which the model calls by writing `<NAME>argument</NAME>`. A tool has
	// either a command or a URL.
	Command string `yaml:"command"`
	// The URL that serves [a tool of your own](hooks.md#a-tool), in place of `tools.NAME.command`.
	URL string `yaml:"url"`
	// A line that tells the model about your tool, and is put before the prompt. If it is empty, a standard line says how to call the tool,
	// unless the prompt already does. Under the `native` protocol it is the description in the tool's signature.
	Description string `yaml:"description"`
	// The [JSON Schema of the tool's arguments](native.md#your-own-tools) under the `native` protocol, as JSON text or as a mapping. If it
	// is empty, the tool takes one text, named `input`.
	Schema Schema `yaml:"schema"`
}
