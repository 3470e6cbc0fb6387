"""Write the fixtures of package model from transformers, PEFT and PyTorch, in float32.

Run from this folder: python make_fixtures.py
"""

import json
import random
import shutil
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__).parent
VOCABULARY = 288  # the tokenizer has fewer, as Qwen's has
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": None,
    "eos_token_id": 0,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
OBJECTIVE: dict[str, Any] = {
    "Temperature": 0.8,
    "ClipLow": 0.2,
    "ClipHigh": 0.28,
    "ClipNegative": 0.1,
    "DualClip": 1.5,
    "Entropy": 0.05,
    "KL": 0.3,
    "KLEstimator": "k3",
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def make_tokenizer() -> Any:
    """Byte-level BPE in which tags are split across tokens, and can end inside one."""
    merges = [("<", "/"), (">", "Ċ"), ("s", "e"), ("a", "r"), ("c", "h"), ("se", "ar"), ("ch", ">"), ("Ġ", "t")]
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    pieces = special + sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in merges]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({p: i for i, p in enumerate(pieces)}, merges))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=special[2], chat_template=TEMPLATE)


def randomise(parameters: Any) -> None:
    """Leave nothing at its initial value, so that an ignored bias or norm weight shows."""
    with torch.no_grad():
        for name, tensor in parameters:
            tensor.normal_(1.0 if "norm" in name else 0.0, 0.2)


def log_softmax(model: Any, tokens: list[int], size: int, temperature: float) -> torch.Tensor:
    logits = model(torch.tensor([tokens])).logits[0, :-1, :size]
    return torch.log_softmax(logits / temperature, dim=-1)


def chosen(log_probs: torch.Tensor, tokens: list[int]) -> torch.Tensor:
    return log_probs.gather(1, torch.tensor(tokens[1:])[:, None])[:, 0]


def make_batch(model: Any, size: int) -> list[dict[str, Any]]:
    """Two trees with forks at several depths, a twin, and untrained gaps like observations."""
    rng = random.Random(1)

    def draw(count: int) -> list[int]:
        return [rng.randrange(size) for _ in range(count)]

    first, second, turn = draw(37), draw(9), draw(30)
    twin = second + draw(12)
    paths = [first + turn + draw(33), twin, first + draw(21), first + turn + draw(5), twin, second + draw(70)]
    batch = []
    for tokens in paths:
        start = len(first) if tokens[0] == first[0] else len(second)
        with torch.no_grad():
            now = chosen(log_softmax(model, tokens, size, OBJECTIVE["Temperature"]), tokens)
        targets = [
            {
                "Position": position,
                "Weight": round(rng.uniform(0.002, 0.02), 5),
                "Advantage": round(rng.gauss(0, 1), 4),
                "OldLogProb": round(now[position - 1].item() + rng.gauss(0, 0.4), 4),
                "ReferenceLogProb": round(now[position - 1].item() + rng.gauss(0, 1.2), 4),
            }
            for position in range(start, len(tokens))
            if (position - start) % 20 < 12
        ]
        batch.append({"Tokens": tokens, "Targets": targets})
    return batch


def backward(model: Any, batch: list[dict[str, Any]], size: int) -> float:
    o = OBJECTIVE
    total = torch.zeros(())
    for sequence in batch:
        column = {key: torch.tensor([t[key] for t in sequence["Targets"]]) for key in sequence["Targets"][0]}
        everything = log_softmax(model, sequence["Tokens"], size, o["Temperature"])
        rows, advantage = column["Position"] - 1, column["Advantage"]
        log_prob = chosen(everything, sequence["Tokens"])[rows]
        entropy = torch.distributions.Categorical(logits=everything[rows]).entropy()

        ratio = (log_prob - column["OldLogProb"]).clamp(-20, 20).exp()
        floor = torch.where(advantage < 0, 1 - o["ClipNegative"], 1 - o["ClipLow"])
        loss = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(min=floor).clamp(max=1 + o["ClipHigh"]))
        loss = torch.where(advantage < 0, torch.minimum(loss, -advantage * o["DualClip"]), loss)
        d = (log_prob - column["ReferenceLogProb"]).clamp(-20, 20)
        kl = ((-d).exp() + d - 1).clamp(-10, 10)
        total = total + (column["Weight"] * (loss - o["Entropy"] * entropy + o["KL"] * kl)).sum()
    total.backward()
    return total.item()


def optimise(model: Any) -> dict[str, torch.Tensor]:
    """Three clipped steps, on the gradient times 1, -0.5 and 3. The tests repeat them."""
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    start = {name: p.detach().clone() for name, p in trained.items()}
    gradients = {name: p.grad.clone() for name, p in trained.items()}
    optimiser = torch.optim.AdamW(trained.values(), lr=1e-2, betas=(0.9, 0.98), eps=1e-8, weight_decay=0.1)
    for factor in (1.0, -0.5, 3.0):
        for name, p in trained.items():
            p.grad = gradients[name] * factor
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimiser.step()
    return {f"change.{name}": p.detach() - start[name] for name, p in trained.items()}


def gradients_of(model: Any) -> dict[str, torch.Tensor]:
    return {
        f"gradient.{n.replace('.default', '')}": p.grad.clone() for n, p in model.named_parameters() if p.requires_grad
    }


def write_expected(folder: Path, model: Any, size: int, with_steps: bool) -> None:
    batch = make_batch(model, size)
    with torch.no_grad():
        log_probs = [chosen(log_softmax(model, s["Tokens"], size, 1.0), s["Tokens"]).tolist() for s in batch]
    loss = backward(model, batch, size)
    tensors = gradients_of(model)
    if with_steps:
        tensors |= optimise(model)
    save_file(tensors, folder / "expected.safetensors")
    rounded = [[round(value, 6) for value in row] for row in log_probs]
    expected = {"Batch": batch, "Objective": OBJECTIVE, "Loss": loss, "LogProbs": rounded}
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


def load(name: str | Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")


def fresh(name: str) -> Path:
    shutil.rmtree(HERE / name, ignore_errors=True)
    return HERE / name


def write_random_models() -> None:
    tokenizer = make_tokenizer()
    models = [
        ("qwen2", transformers.Qwen2Config(**SHAPE, tie_word_embeddings=False), torch.bfloat16, "20KB"),
        ("qwen3", transformers.Qwen3Config(**SHAPE, tie_word_embeddings=True, head_dim=16), torch.float16, "1GB"),
        (
            "llama",
            transformers.LlamaConfig(
                **SHAPE,
                tie_word_embeddings=True,
                head_dim=12,
                attention_bias=True,
                mlp_bias=True,
                rope_parameters=LLAMA3_ROPE,
            ),
            torch.float32,
            "1GB",
        ),
    ]
    for name, config, dtype, shard_size in models:
        folder, model = fresh(name), transformers.AutoModelForCausalLM.from_config(config)
        randomise(model.named_parameters())
        model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
        tokenizer.save_pretrained(folder)
        write_expected(folder, load(folder), len(tokenizer), with_steps=True)

    folder = fresh("lora")
    adapted = peft.get_peft_model(load(HERE / "qwen2"), peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear"))
    randomise((name, p) for name, p in adapted.named_parameters() if p.requires_grad)
    adapted.peft_config["default"].base_model_name_or_path = "testdata/qwen2"
    adapted.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)
    write_expected(folder, adapted, len(tokenizer), with_steps=False)


def write_real_model() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = load(name), transformers.AutoTokenizer.from_pretrained(name)
    question = [{"role": "user", "content": "Which river flows through Paris, and where does it end?"}]
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_dict=False)
    tokens = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=40)[0].tolist()
    with torch.no_grad():
        log_probs = chosen(log_softmax(model, tokens, len(tokenizer), 1.0), tokens).tolist()
    expected = {
        "Name": name,
        "Question": question[0]["content"],
        "Tokens": tokens,
        "Greedy": tokenizer.decode(tokens[len(prompt) :], skip_special_tokens=True),
        "LogProbs": [round(value, 6) for value in log_probs],
    }
    (HERE / "smollm2.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    write_random_models()
    write_real_model()
