"""Write the critic's fixtures from transformers' token classifiers, on the models of make_fixtures.py.

Run from this folder: python make_critic_fixtures.py
"""

import json
import random
from typing import Any

import peft
import torch
import transformers
from make_fixtures import HERE, fresh, randomise
from safetensors.torch import save_file

CLIP = 0.3


def load(name: str) -> Any:
    return transformers.AutoModelForTokenClassification.from_pretrained(
        HERE / name, num_labels=1, dtype=torch.float32, attn_implementation="eager"
    )


def plain(name: str) -> str:
    """Forage names the head the same with and without an adapter."""
    return "score." + name.split(".")[-1] if "score." in name else name.replace(".default", "")


def write(name: str, model: Any) -> None:
    model.eval()  # no dropout
    trained = {plain(n): p for n, p in model.named_parameters() if p.requires_grad}
    new = {n: p for n, p in trained.items() if "score." in n or "lora_" in n}
    randomise(new.items())

    rng, batch = random.Random(2), json.loads((HERE / name / "expected.json").read_text())["Batch"]
    rows = []
    for sequence in batch:
        # A token's value is read where the token is predicted.
        row = model(torch.tensor([sequence["Tokens"]])).logits[0, [t["Position"] - 1 for t in sequence["Targets"]], 0]
        sequence["Targets"] = [
            {
                "Position": t["Position"],
                "Weight": t["Weight"],
                "OldValue": round(value + rng.gauss(0, 0.8), 4),
                "Return": round(rng.gauss(0.5, 1), 4),
            }
            for t, value in zip(sequence["Targets"], row.tolist(), strict=True)
        ]
        rows.append(row)
    values, targets = torch.cat(rows), [t for sequence in batch for t in sequence["Targets"]]
    weight, old, returns = (torch.tensor([t[key] for t in targets]) for key in ("Weight", "OldValue", "Return"))
    free, held = (values - returns) ** 2, (values.clamp(old - CLIP, old + CLIP) - returns) ** 2
    loss = 0.5 * (weight * torch.maximum(free, held)).sum()
    loss.backward()
    clipped = (held > free).double().mean().item()
    assert 0.2 < clipped < 0.8, clipped

    folder = fresh(f"critic/{name}")
    folder.mkdir(parents=True)
    tensors = {f"start.{n}": p.detach() for n, p in new.items()} | {f"gradient.{n}": p.grad for n, p in trained.items()}
    save_file(tensors, folder / "expected.safetensors")
    expected = {
        "Batch": batch,
        "Values": [round(value, 7) for value in values.tolist()],
        "Clip": CLIP,
        "Loss": loss.item(),
        "Clipped": clipped,
        "GradientNorm": torch.cat([p.grad.flatten() for p in trained.values()]).norm().item(),
    }
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    write("qwen2", load("qwen2"))
    write("qwen3", load("qwen3"))
    adapter = peft.LoraConfig(task_type="TOKEN_CLS", r=4, lora_alpha=6, target_modules=r".*_proj")
    write("lora", peft.get_peft_model(load("qwen2"), adapter))
