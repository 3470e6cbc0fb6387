"""Takes GRPO steps with TRL's GRPOTrainer."""

import tempfile
import time
from typing import Any

import torch
from datasets import Dataset
from transformers import PreTrainedTokenizerFast, TrainerCallback
from trl import GRPOConfig, GRPOTrainer
from worker import IN_BFLOAT16, JOB, ON_GPU, reply


class Turns(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.wait(0, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if ON_GPU:
            torch.cuda.synchronize()
        self.wait(time.perf_counter() - self.start, control)

    def wait(self, seconds: float, control: Any) -> None:
        control.should_training_stop = not reply(seconds, torch.cuda.max_memory_allocated() if ON_GPU else 0)
        self.start = time.perf_counter()


def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
    return [float(i % 5) for i in range(len(completion_ids))]


groups = JOB["groups"]
samples, length = len(groups[0]["episodes"]), groups[0]["episodes"][0][0]["sampled"]
tokenizer = PreTrainedTokenizerFast(tokenizer_file=JOB["model"] + "/tokenizer.json")
tokenizer.pad_token = tokenizer.eos_token = "0"  # not as special tokens, which would be cut out of other numbers
prompts = [" ".join(map(str, group["prompt"])) for group in groups]
assert tokenizer(prompts[0])["input_ids"] == groups[0]["prompt"]

with tempfile.TemporaryDirectory() as folder:
    config = GRPOConfig(
        output_dir=folder,
        use_cpu=not ON_GPU,
        bf16=IN_BFLOAT16,
        model_init_kwargs={"dtype": "float32", "attn_implementation": "sdpa"},
        num_generations=samples,
        max_completion_length=length,
        generation_kwargs={"min_new_tokens": length},
        beta=0.001,
        # For speed: nothing is computed twice, all episodes are sampled at once, and a group is a micro-batch.
        gradient_checkpointing=False,
        per_device_train_batch_size=samples,
        gradient_accumulation_steps=len(groups),
        optim="adamw_torch_fused",
        max_steps=1000,
        logging_strategy="no",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    data = Dataset.from_dict({"prompt": prompts})
    GRPOTrainer(JOB["model"], reward, config, data, processing_class=tokenizer, callbacks=[Turns()]).train()
