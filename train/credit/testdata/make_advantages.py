"""Write advantages.json: GAE, RLOO and REINFORCE over padded and masked tensors, in float64, as verl defines them.

Run from this folder: python make_advantages.py
"""

import json
from pathlib import Path
from typing import Any

import torch

# 1 is a sampled token; 0 is an observation's, or padding.
MASKS = ["111001110011", "100011000000", "111111111111", "100000000000", "110101100000", "111000010000"]
GROUPS = [0, 0, 0, 1, 2, 2]


def gae(
    rewards: torch.Tensor, values: torch.Tensor, mask: torch.Tensor, gamma: float, lam: float
) -> tuple[torch.Tensor, torch.Tensor]:
    next_value, last, columns = torch.zeros(len(mask)), torch.zeros(len(mask)), []
    for t in reversed(range(mask.shape[1])):
        delta = rewards[:, t] + gamma * next_value - values[:, t]
        last = torch.where(mask[:, t], delta + gamma * lam * last, last)
        next_value = torch.where(mask[:, t], values[:, t], next_value)
        columns.append(last)
    advantages = torch.stack(columns[::-1], dim=1)
    return advantages, advantages + values


def whiten(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (x - x[mask].mean()) * torch.rsqrt(x[mask].var(correction=1) + 1e-8)


def leave_one_out(totals: torch.Tensor) -> torch.Tensor:
    groups = torch.tensor(GROUPS)
    others = (groups[:, None] == groups) & ~torch.eye(len(GROUPS), dtype=torch.bool)
    return totals - (others * totals).sum(1) / others.sum(1).clamp(min=1)


def rounded(x: torch.Tensor) -> Any:
    return x.round(decimals=12).tolist()


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    mask = torch.tensor([[place == "1" for place in row] for row in MASKS])
    rewards, values = (torch.where(mask, torch.randn(mask.shape).round(decimals=2), junk) for junk in (77.0, -99.0))
    cases = {}
    for gamma, lam in ((1, 1), (0.9, 0.8)):
        advantages, returns = gae(rewards, values, mask, gamma, lam)
        for name, x in (("gae", advantages), ("whitened gae", whiten(advantages, mask))):
            cases[f"{name} {gamma} {lam}"] = {"Advantages": rounded(x), "Returns": rounded(returns)}
    totals = (rewards * mask).sum(1)
    for name, x in (("rloo", leave_one_out(totals)), ("reinforce", totals)):
        cases[name] = {"Advantages": rounded(x[:, None].expand(mask.shape))}
    fixture = {"Masks": MASKS, "Groups": GROUPS, "Rewards": rounded(rewards), "Values": rounded(values), "Cases": cases}
    Path(__file__).with_name("advantages.json").write_text(json.dumps(fixture, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
