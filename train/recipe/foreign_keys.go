package recipe

const (
	byVerl     = "verl"
	bySearchR1 = "Search-R1"
	byTRL      = "TRL"
)

// Remarks that more than one trainer's keys need.
const (
	plannedMemory   = "The [memory plan](planning.md#memory) chooses what is offloaded, what is recomputed, and the size of the KV cache."
	onlyTemperature = "Sampling has only a temperature, since anything else would bias the probability ratios."
	curvesStayHere  = "Curves always go to TensorBoard and `forage view`, and through this to [W&B](watching.md#other-dashboards)."
	stepsInAnEpoch  = "An epoch takes as many steps as the data has rows, divided by `questions`."
	alwaysShuffled  = "The questions are always shuffled, anew for each epoch, by `seed`."
)

// translations is the source of the errors for other trainers' keys, and of the tables in docs/migrating.md.
// The first row that covers a key is used, so a key goes above any * that covers it too.
var translations = []translation{
	// Data.
	{byVerl, "data.train_files", "data or --data", ""},
	{byVerl, "data.val_files", "eval.data or --eval-data", ""},
	{byVerl, "data.train_batch_size", "questions", ""},
	{byVerl, "data.val_max_samples", "eval.limit", "It takes the first questions of each file."},
	{byVerl, "data.train_max_samples", "", "To train on fewer questions, give a smaller file."},
	{byVerl, "data.val_batch_size", "", "Evaluation keeps as many episodes running as `engine.slots` allows."},
	{
		byVerl, "data.max_prompt_length actor_rollout_ref.rollout.max_model_len", "episode.context",
		"It holds the whole episode: the prompt, the model's turns and the tools' replies.",
	},
	{
		byVerl, "data.max_response_length", "episode.turn_tokens",
		"It limits one turn, as Search-R1's does. verl's limits all that follows the prompt, which `episode.context` does here.",
	},
	{
		byVerl, "data.prompt_key data.return_raw_chat", "episode.prompt",
		"Each row's question is put into this template. With `episode.prompt_from_data`, the row's own `prompt` is used instead.",
	},
	{
		byVerl, "data.filter_overlong_prompts* data.truncation", "",
		"A prompt that does not fit `episode.context` is refused before step 1, by row.",
	},
	{byVerl, "data.shuffle", "", alwaysShuffled},
	{byVerl, "data.seed", "seed", "It also seeds the sampling."},

	// The model.
	{byVerl, "actor_rollout_ref.model.path", "model or --model", ""},
	{byVerl, "actor_rollout_ref.model.lora_rank", "lora.rank", ""},
	{byVerl, "actor_rollout_ref.model.lora_alpha", "lora.alpha", ""},
	{byVerl, "actor_rollout_ref.model.target_modules", "", "LoRA adapts every projection."},

	// Sampling.
	{byVerl, "actor_rollout_ref.rollout.n", "samples", ""},
	{byVerl, "actor_rollout_ref.rollout.temperature", "temperature", ""},
	{
		byVerl,
		"actor_rollout_ref.rollout.top_p actor_rollout_ref.rollout.top_k actor_rollout_ref.rollout.val_kwargs.top_p " +
			"actor_rollout_ref.rollout.val_kwargs.top_k",
		"",
		onlyTemperature,
	},
	{
		byVerl, "actor_rollout_ref.rollout.val_kwargs.temperature actor_rollout_ref.rollout.val_kwargs.do_sample", "eval.temperature",
		"0 is greedy.",
	},
	{byVerl, "actor_rollout_ref.rollout.val_kwargs.n", "eval.samples", ""},
	{
		byVerl,
		"actor_rollout_ref.rollout.multi_turn.max_assistant_turns actor_rollout_ref.rollout.multi_turn.max_user_turns",
		"episode.turns",
		"It counts the turns that get a reply, so it is one less than `max_assistant_turns`.",
	},
	{
		byVerl, "actor_rollout_ref.rollout.multi_turn.max_tool_response_length", "episode.observation_tokens",
		"It counts tokens, and not characters.",
	},
	{
		byVerl, "actor_rollout_ref.rollout.multi_turn.enable actor_rollout_ref.rollout.multi_turn.tool_config_path", "episode.tools",
		"Searching is built in. A [tool of your own](hooks.md#a-tool) goes under `tools`.",
	},
	{
		byVerl, "actor_rollout_ref.rollout.multi_turn.format", "episode.protocol=native",
		"The form of [a call](native.md) follows from the model's chat template.",
	},
	{byVerl, "actor_rollout_ref.rollout.multi_turn.max_parallel_calls", "episode.parallel_calls", ""},
	{
		byVerl, "actor_rollout_ref.rollout.name actor_rollout_ref.rollout.mode", "sampler.urls",
		"Forage samples with its own engine, unless that names [vLLM servers](scaling.md#rollouts-on-vllm-servers).",
	},

	// Advantages and the loss.
	{byVerl, "algorithm.adv_estimator", "credit.estimator", "`grpo` and `rloo` keep their names, and `gae` is `ppo`."},
	{byVerl, "algorithm.gamma", "credit.gamma", ""},
	{byVerl, "algorithm.lam", "credit.lambda", ""},
	{byVerl, "algorithm.norm_adv_by_std_in_grpo", "credit.standardize", ""},
	{
		byVerl, "algorithm.use_kl_in_reward algorithm.kl_ctrl.kl_coef", "loss.kl and loss.kl_in=reward",
		"The KL penalty is in the reward or in the loss, never in both.",
	},
	{
		byVerl, "algorithm.kl_penalty algorithm.kl_ctrl.type", "",
		"A KL penalty in the reward always uses the estimator `k1` and a fixed weight.",
	},
	{
		byVerl, "actor_rollout_ref.actor.use_kl_loss actor_rollout_ref.actor.kl_loss_coef", "loss.kl and loss.kl_in=loss",
		"A weight of 0 turns the penalty off.",
	},
	{byVerl, "actor_rollout_ref.actor.kl_loss_type", "loss.kl_estimator", "`kl` is `k1`, `mse` is `k2`, and `low_var_kl` is `k3`."},
	{byVerl, "actor_rollout_ref.actor.clip_ratio", "loss.clip_low and loss.clip_high", ""},
	{byVerl, "actor_rollout_ref.actor.clip_ratio_low", "loss.clip_low", ""},
	{byVerl, "actor_rollout_ref.actor.clip_ratio_high", "loss.clip_high", ""},
	{byVerl, "actor_rollout_ref.actor.clip_ratio_c", "loss.dual_clip", ""},
	{byVerl, "actor_rollout_ref.actor.entropy_coeff", "loss.entropy", ""},
	{byVerl, "actor_rollout_ref.actor.loss_agg_mode", "loss.aggregation.mode", "The modes have the same names."},
	{byVerl, "actor_rollout_ref.actor.policy_loss.*", "loss.kind", "`vanilla` is `clipped`, and `dppo_tv` is `dppo`."},
	{byVerl, "algorithm.rollout_correction.rollout_is", "loss.correction.level", "`null` is `off`."},
	{byVerl, "algorithm.rollout_correction.rollout_is_threshold", "loss.correction.cap", ""},
	{byVerl, "algorithm.rollout_correction.rollout_is_batch_normalize", "loss.correction.normalize", ""},
	{
		byVerl, "algorithm.rollout_correction.rollout_rs*", "loss.correction.reject_by and loss.correction.reject_above",
		"The threshold is on a measure of the log-ratio, and applies at `loss.correction.level`.",
	},
	{
		byVerl, "algorithm.rollout_correction.bypass_mode", "loss.old_logprobs=sampler",
		"See [old log-probabilities](estimators.md#old-log-probabilities).",
	},
	{
		byVerl, "algorithm.filter_groups*", "refills",
		"It replaces groups whose rewards are all equal. " +
			"[`loss.skip_silent_groups`](estimators.md#skipping-silent-groups) only leaves them out.",
	},
	{
		byVerl, "custom_reward_function* reward.custom_reward_function*", "reward.command",
		"The reward function is [a program that reads and writes JSON](hooks.md), and its terms are added to the built-in ones.",
	},
	{
		byVerl, "reward_model.overlong_buffer* reward.reward_kwargs.overlong_buffer_cfg*",
		"reward.overlong.penalty and reward.overlong.from and reward.overlong.to",
		"The penalty starts at `max_response_length` less the buffer's `len`.",
	},
	{
		byVerl, "reward_model.enable reward_model.model.* reward.reward_model.*", "reward.url",
		"Serve a reward model behind [a hook](hooks.md).",
	},

	// The optimiser.
	{
		byVerl, "actor_rollout_ref.actor.ppo_mini_batch_size", "optimizer.mini_batches",
		"It is how many there are in a step, and not their size. Divide the step's questions by verl's " +
			"size, or its episodes by Search-R1's.",
	},
	{byVerl, "actor_rollout_ref.actor.ppo_epochs critic.ppo_epochs", "optimizer.epochs", ""},
	{byVerl, "actor_rollout_ref.actor.optim.lr", "optimizer.learning_rate", ""},
	{byVerl, "actor_rollout_ref.actor.optim.lr_warmup_steps_ratio", "optimizer.warm_up", ""},
	{byVerl, "actor_rollout_ref.actor.optim.lr_warmup_steps", "optimizer.warm_up", "It is a share of `steps`, and not a count."},
	{
		byVerl, "actor_rollout_ref.actor.optim.lr_scheduler_type actor_rollout_ref.actor.optim.warmup_style", "optimizer.decay.shape",
		"`constant` is `none`.",
	},
	{byVerl, "actor_rollout_ref.actor.optim.min_lr_ratio", "optimizer.decay.floor", ""},
	{byVerl, "actor_rollout_ref.actor.optim.betas", "optimizer.beta1 and optimizer.beta2", ""},
	{byVerl, "actor_rollout_ref.actor.optim.weight_decay", "optimizer.weight_decay", ""},
	{byVerl, "actor_rollout_ref.actor.grad_clip actor_rollout_ref.actor.optim.clip_grad", "optimizer.max_gradient_norm", ""},

	// The critic.
	{byVerl, "critic.enable", "credit.estimator=ppo", "That is the only estimator with a critic."},
	{byVerl, "critic.optim.lr", "critic.learning_rate", ""},
	{byVerl, "critic.optim.lr_warmup_steps_ratio", "critic.warm_up", ""},
	{byVerl, "critic.cliprange_value", "critic.clip", ""},
	{byVerl, "trainer.critic_warmup", "critic.head_start", ""},
	{byVerl, "critic.model.*", "", "The critic starts from `model`, and the [memory plan](planning.md#memory) places it."},
	{
		byVerl, "critic.optim.* critic.grad_clip critic.ppo_* critic.forward_* critic.use_dynamic_bsz", "",
		"Apart from its learning rate and warm-up, the critic uses the policy's `optimizer` and `engine` settings.",
	},

	// Speed and memory.
	{
		byVerl,
		"actor_rollout_ref.actor.ppo_micro_batch_size* actor_rollout_ref.actor.ppo_max_token_len_per_gpu " +
			"actor_rollout_ref.rollout.log_prob_* actor_rollout_ref.ref.log_prob_*",
		"engine.micro_batch",
		"It counts tokens, and the [memory plan](planning.md#memory) chooses it for you.",
	},
	{
		byVerl, "actor_rollout_ref.actor.use_dynamic_bsz actor_rollout_ref.model.use_remove_padding", "",
		"Micro-batches are always packed by their number of tokens.",
	},
	{byVerl, "actor_rollout_ref.rollout.max_num_seqs", "engine.slots", "The [memory plan](planning.md#memory) chooses it for you."},
	{byVerl, "actor_rollout_ref.rollout.dtype", "engine.precision", "It applies to training too."},
	{
		byVerl,
		"actor_rollout_ref.model.enable_gradient_checkpointing actor_rollout_ref.model.enable_activation_offload " +
			"actor_rollout_ref.actor.fsdp_config.* actor_rollout_ref.ref.fsdp_config.* actor_rollout_ref.rollout.gpu_memory_utilization",
		"",
		plannedMemory,
	},
	{
		byVerl,
		"actor_rollout_ref.actor.strategy critic.strategy actor_rollout_ref.actor.ulysses_sequence_parallel_size " +
			"actor_rollout_ref.rollout.tensor_model_parallel_size",
		"",
		"Each device computes with the whole model, and [holds a share of the optimiser's state](scaling.md#several-devices).",
	},
	{byVerl, "trainer.n_gpus_per_node", "--devices", ""},
	{byVerl, "trainer.nnodes", "", "One machine trains, and [others can sample](scaling.md#rollouts-on-vllm-servers)."},

	// The run.
	{byVerl, "trainer.total_training_steps", "steps or --steps", ""},
	{byVerl, "trainer.total_epochs", "steps", stepsInAnEpoch},
	{byVerl, "trainer.save_freq", "save.every", ""},
	{byVerl, "trainer.max_actor_ckpt_to_keep", "save.keep", "The best checkpoint is kept as well."},
	{byVerl, "trainer.test_freq", "eval.every", ""},
	{byVerl, "trainer.val_only trainer.val_before_train", "forage eval", ""},
	{byVerl, "trainer.default_local_dir trainer.project_name trainer.experiment_name", "--out", "A run is named by its folder."},
	{byVerl, "trainer.default_hdfs_dir", "", "A run is written only to the folder that `--out` names."},
	{
		byVerl, "trainer.resume_mode trainer.resume_from_path", "--resume or --fork",
		"They take a run of Forage's. A checkpoint in Hugging Face's format can be the `model`.",
	},
	{byVerl, "trainer.logger", "log.command", curvesStayHere},
	{byVerl, "defaults hydra.*", "", "A config is one plain YAML file, over the defaults of its `recipe`."},

	// What Search-R1 adds to its copy of verl.
	{bySearchR1, "actor_rollout_ref.rollout.n_agent", "samples", ""},
	{bySearchR1, "max_turns", "episode.turns", ""},
	{bySearchR1, "data.max_obs_length", "episode.observation_tokens", ""},
	{bySearchR1, "data.max_start_length", "episode.context", "It holds the whole episode, and the prompt is never cut."},
	{bySearchR1, "retriever.url", "index or --index", ""},
	{bySearchR1, "retriever.topk", "episode.top", ""},
	{bySearchR1, "actor_rollout_ref.actor.state_masking", "loss.mask_observations", ""},
	{
		bySearchR1, "algorithm.state_masking.*", "",
		"Forage records which tokens were sampled, so it needs no markers to find the tools' replies.",
	},
	{bySearchR1, "reward_model.structure_format_score", "reward.format.structure", ""},
	{bySearchR1, "reward_model.final_format_score", "reward.format.answer", ""},
	{bySearchR1, "reward_model.retrieval_score", "reward.format.retrieval", ""},
	{bySearchR1, "data.val_data_num", "eval.limit", "It takes the first questions of each file."},
	{bySearchR1, "data.train_data_num", "", "To train on fewer questions, give a smaller file."},
	{bySearchR1, "data.shuffle_train_dataloader", "", alwaysShuffled},
	{bySearchR1, "do_search", "episode.turns", "To train without search, set it to 0, and write an `episode.prompt` that offers none."},
	{bySearchR1, "algorithm.no_think_rl", "", "The model's reasoning always stays in the episode."},

	// TRL's GRPOConfig, and the arguments that its scripts read from the same file.
	{byTRL, "model_name_or_path", "model or --model", ""},
	{byTRL, "dataset_name", "data or --data", "It names [files](data.md), which may be on the hub."},
	{byTRL, "output_dir run_name", "--out", "A run is named by its folder."},
	{byTRL, "num_generations", "samples", ""},
	{byTRL, "num_generations_eval", "eval.samples", ""},
	{byTRL, "generation_batch_size", "questions", "It counts questions, and not completions: divide by `num_generations`."},
	{
		byTRL, "per_device_train_batch_size", "questions and engine.micro_batch",
		"The first counts a step's questions on all devices. The second counts the tokens of one pass, " +
			"and is [chosen for you](planning.md#memory).",
	},
	{
		byTRL, "gradient_accumulation_steps steps_per_generation", "optimizer.mini_batches",
		"It is the number of updates on each sampled batch: `steps_per_generation` divided by `gradient_accumulation_steps`.",
	},
	{byTRL, "num_iterations", "optimizer.epochs", ""},
	{byTRL, "max_steps", "steps or --steps", "It counts sampled batches, each of which makes `optimizer.mini_batches` updates."},
	{byTRL, "num_train_epochs", "steps", stepsInAnEpoch},
	{byTRL, "max_completion_length", "episode.turn_tokens", "It limits one turn, and `episode.context` limits the whole episode."},
	{byTRL, "max_prompt_length vllm_max_model_length", "episode.context", "It holds the whole episode, and the prompt is never cut."},
	{byTRL, "max_tool_calling_iterations", "episode.turns", ""},
	{
		byTRL, "mask_truncated_completions", "episode.on_full_context=drop",
		"It leaves out an episode that fills the context, but not one with a turn that was cut at `episode.turn_tokens`.",
	},
	{byTRL, "top_p top_k min_p repetition_penalty generation_kwargs*", "", onlyTemperature},
	{byTRL, "shuffle_dataset data_seed", "", alwaysShuffled},
	{
		byTRL, "reward_funcs reward_weights", "reward.em or reward.f1 or reward.command",
		"Each built-in term has a weight under `reward`, and [a hook](hooks.md) adds terms of your own.",
	},
	{byTRL, "scale_rewards", "credit.standardize", "`group` is true, and `none` is false. There is no `batch`."},
	{byTRL, "beta", "loss.kl", ""},
	{byTRL, "epsilon", "loss.clip_low and loss.clip_high", "AdamW's epsilon is `optimizer.epsilon`."},
	{byTRL, "epsilon_high", "loss.clip_high", ""},
	{byTRL, "delta", "loss.dual_clip", ""},
	{
		byTRL, "loss_type", "loss.aggregation.mode",
		"`dapo` is `token-mean`, and `grpo` is `seq-mean-token-mean`. `dr_grpo` is `seq-mean-token-sum-norm`, with a " +
			"`loss.aggregation.constant` of `max_completion_length`. `cispo` is a `loss.kind`.",
	},
	{
		byTRL, "importance_sampling_level", "loss.kind",
		"`sequence` is `gspo`. `loss.correction.level` is another matter: it weighs the trainer against the sampler.",
	},
	{byTRL, "top_entropy_quantile", "", "Every sampled token is trained, whatever its entropy."},
	{byTRL, "sync_ref_model ref_model_*", "", "The reference model is always the one that the run started from."},
	{
		byTRL, "use_vllm vllm_mode vllm_server_base_url vllm_server_host vllm_server_port", "sampler.urls",
		"Forage samples with its own engine, unless that names [vLLM servers](scaling.md#rollouts-on-vllm-servers).",
	},
	{
		byTRL, "vllm_importance_sampling_correction vllm_importance_sampling_mode", "loss.correction.level",
		"`token_truncate` is `token`, and `sequence_truncate` is `sequence`. " +
			"`loss.correction.reject_above` masks, but in both directions.",
	},
	{byTRL, "vllm_importance_sampling_cap", "loss.correction.cap", ""},
	{byTRL, "learning_rate", "optimizer.learning_rate", ""},
	{byTRL, "warmup_ratio warmup_steps", "optimizer.warm_up", "It is a share of `steps`, and not a count."},
	{byTRL, "lr_scheduler_*", "optimizer.decay.shape and optimizer.decay.floor", "`constant` is `none`."},
	{byTRL, "optim", "", "The optimiser is always AdamW."},
	{byTRL, "adam_beta1", "optimizer.beta1", ""},
	{byTRL, "adam_beta2", "optimizer.beta2", ""},
	{byTRL, "adam_epsilon", "optimizer.epsilon", ""},
	{byTRL, "weight_decay", "optimizer.weight_decay", "It applies to biases and norms too."},
	{byTRL, "max_grad_norm", "optimizer.max_gradient_norm", ""},
	{byTRL, "use_peft lora_r", "lora.rank", "A rank of 0 trains the whole model."},
	{byTRL, "lora_alpha", "lora.alpha", ""},
	{byTRL, "lora_target_modules lora_dropout", "", "LoRA adapts every projection, with no dropout."},
	{byTRL, "bf16 fp16 torch_dtype", "engine.precision", "It is `bfloat16` or `float32`."},
	{byTRL, "attn_implementation", "engine.attention", ""},
	{byTRL, "gradient_checkpointing* vllm_gpu_memory_utilization", "", plannedMemory},
	{byTRL, "full_determinism", "deterministic", ""},
	{byTRL, "save_strategy save_steps", "save.every", "It counts sampled batches."},
	{byTRL, "save_total_limit", "save.keep", "The best checkpoint is kept as well."},
	{byTRL, "eval_strategy eval_steps", "eval.every", "It counts sampled batches, and needs `eval.data`."},
	{
		byTRL, "resume_from_checkpoint", "--resume or --fork",
		"They take a run of Forage's. A checkpoint in Hugging Face's format can be the `model`.",
	},
	{byTRL, "report_to logging_* log_completions", "log.command", curvesStayHere},
	{byTRL, "push_to_hub hub_*", "forage export", "It writes a folder that you can upload."},
}
