"""Write each kind of loss and its gradient, from PyTorch, for the batch of the qwen3 fixture.

Run from this folder: python make_loss_fixtures.py
"""

import json
from typing import Any

import torch
from make_fixtures import HERE, chosen, fresh, gradients_of, load, log_softmax
from safetensors.torch import save_file

TOKENS = 267  # of the tokenizer
# The limits suit a random model, whose probabilities are all small.
OBJECTIVES: dict[str, dict[str, Any]] = {
    "cispo": {"RatioCap": 1.3},
    "dppo": {"RatioCap": 1.5, "MaxShift": 0.001},
    "gspo": {"ClipLow": 0.03, "ClipHigh": 0.04},
}


def surrogate(
    o: dict[str, Any], log_prob: torch.Tensor, old: torch.Tensor, advantage: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return one episode's losses, and where a limit acted."""
    if o["Kind"] == "gspo":
        ratio = (log_prob - old).mean().exp().detach() * log_prob.exp() / log_prob.exp().detach()
        free, bounded = -advantage * ratio, -advantage * ratio.clamp(1 - o["ClipLow"], 1 + o["ClipHigh"])
        return torch.maximum(free, bounded), bounded > free
    ratio = (log_prob - old).exp()
    loss = -ratio.clamp(max=o["RatioCap"]).detach() * advantage * log_prob
    if o["Kind"] == "cispo":
        return loss, ratio > o["RatioCap"]
    shift = log_prob.exp() - old.exp()
    is_masked = (advantage > 0) & (shift > o["MaxShift"]) | (advantage < 0) & (shift < -o["MaxShift"])
    return loss * ~is_masked, is_masked


def write(kind: str, batch: list[dict[str, Any]]) -> None:
    o: dict[str, Any] = {"Kind": kind, "Temperature": 0.8, "Entropy": 0.05} | OBJECTIVES[kind]
    model, losses, limited = load(HERE / "qwen3"), [], []
    for sequence in batch:
        column = {key: torch.tensor([t[key] for t in sequence["Targets"]]) for key in sequence["Targets"][0]}
        everything, rows = log_softmax(model, sequence["Tokens"], TOKENS, o["Temperature"]), column["Position"] - 1
        log_prob = chosen(everything, sequence["Tokens"])[rows]
        loss, is_limited = surrogate(o, log_prob, column["OldLogProb"], column["Advantage"])
        losses.append(loss - o["Entropy"] * torch.distributions.Categorical(logits=everything[rows]).entropy())
        limited.append(is_limited)
    mean = torch.cat(losses).mean()
    mean.backward()
    folder = fresh(f"losses/{kind}")
    folder.mkdir(parents=True)
    save_file(gradients_of(model), folder / "expected.safetensors")
    expected = {"Objective": o, "Loss": mean.item(), "Clipped": torch.cat(limited).float().mean().item()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in OBJECTIVES:
        write(name, json.loads((HERE / "qwen3/expected.json").read_text())["Batch"])
