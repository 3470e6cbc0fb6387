"""Records what transformers computes for the GPU check's models of two layers.

Run it from the repository's root, with the peers' packages: python model/internal/gpucheck/testdata/make_fixtures.py
"""

import json
import random
import subprocess
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM


def log_probs(
    folder: str, dtype: torch.dtype, sequences: list[list[int]], first_target: int
) -> tuple[torch.Tensor, float]:
    """Returns the targets' log-probabilities and, in float32, the norm of their mean's gradient."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    torch.set_grad_enabled(dtype == torch.float32)
    rows = []
    for sequence in sequences:
        tokens = torch.tensor(sequence)
        logits = model(tokens[None], logits_to_keep=len(sequence) - first_target + 1).logits[0, :-1]
        rows.append(logits.float().log_softmax(-1).gather(1, tokens[first_target:, None])[:, 0])
    values = torch.cat(rows)
    if not values.requires_grad:
        return values, 0.0
    (-values.mean()).backward()
    return values.detach(), float(sum(p.grad.double().square().sum() for p in model.parameters()) ** 0.5)


def record(size: str, shrink: int) -> None:
    draw = random.Random(1)
    prompt = [draw.randrange(1000) for _ in range(400 // shrink)]
    sequences = [prompt + [draw.randrange(1000) for _ in range(length // shrink)] for length in (170, 250, 330)]
    with tempfile.TemporaryDirectory() as cache:
        command = ["go", "run", "./model/internal/gpucheck", "-size", size, "-cache", cache, "weights"]
        folder = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
        exact, norm = log_probs(folder, torch.float32, sequences, len(prompt))
        rounded, _ = log_probs(folder, torch.bfloat16, sequences, len(prompt))
    fixture = {
        "sequences": sequences,
        "first_target": len(prompt),
        "log_probs": [round(value, 5) for value in exact.tolist()],
        "gradient_norm": norm,
        "bfloat16_error": float((rounded - exact).abs().mean()),
    }
    (Path(__file__).parent / f"{size}.json").write_text(json.dumps(fixture, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    record("small", 8)
    record("full", 1)
