"""Does a job with transformers and PyTorch."""

import copy
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from worker import IN_BFLOAT16, JOB, ON_GPU, serve

DEVICE = JOB["device"]
SAMPLING = {"do_sample": True, "top_k": 0, "pad_token_id": 0}


def settle() -> int:
    if not ON_GPU:
        return 0
    torch.cuda.synchronize()
    return torch.cuda.max_memory_allocated()


def load(trained: bool) -> Any:
    """As in Forage, trained weights are kept in float32, even where products are in bfloat16."""
    dtype = torch.bfloat16 if IN_BFLOAT16 and not trained else torch.float32
    return AutoModelForCausalLM.from_pretrained(JOB["model"], dtype=dtype, attn_implementation="sdpa").to(DEVICE)


def narrow() -> Any:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=IN_BFLOAT16)


def optimiser_of(model: Any) -> Any:
    return torch.optim.AdamW(model.parameters(), lr=1e-6, weight_decay=0, fused=True)


def step(model: Any, optimiser: Any) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimiser.step()
    optimiser.zero_grad()


def grpo(log_probs: Any, old: Any, reference: Any, advantages: Any) -> Any:
    ratio, gap = (log_probs - old).exp(), reference - log_probs
    return -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages) + 0.001 * (gap.exp() - gap - 1)


def decode() -> None:
    """A bare loop after cached prompts, which is faster than generate."""
    model, groups = load(trained=False), JOB["groups"]
    rows, prompts = len(groups), torch.tensor([group["prompt"] for group in groups], device=DEVICE)
    torch.set_grad_enabled(False)
    prefilled = model(prompts[:, :-1], logits_to_keep=1).past_key_values
    caches: list[Any] = []

    def run() -> None:
        cache, tokens = caches.pop(), prompts[:, -1:]
        for _ in range(groups[0]["episodes"][0][0]["sampled"]):
            logits = model(tokens, past_key_values=cache).logits[:, -1].float()
            # Inverse transform sampling is several times faster than multinomial.
            cumulative = logits.softmax(-1).cumsum(-1)
            tokens = torch.searchsorted(cumulative, torch.rand(rows, 1, device=DEVICE) * cumulative[:, -1:])

    serve(run, before=lambda: caches.append(copy.deepcopy(prefilled)), settle=settle)


def backward() -> None:
    model, tokens = load(trained=True).train(), torch.tensor([JOB["groups"][0]["prompt"]], device=DEVICE)
    optimiser = optimiser_of(model)

    def run() -> None:
        with narrow():
            loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        step(model, optimiser)

    serve(run, settle=settle)


def loss() -> None:
    """The plain formula: logits for every position, then a mask."""
    positions, vocabulary, width = (JOB["loss"][key] for key in ("positions", "vocabulary", "width"))
    dtype = torch.bfloat16 if IN_BFLOAT16 else torch.float32
    head = torch.empty(vocabulary, width, dtype=dtype, device=DEVICE).normal_(std=0.03).requires_grad_()
    states = torch.empty(positions, width, dtype=dtype, device=DEVICE).normal_(std=0.03).requires_grad_()
    head.grad = torch.zeros_like(head)
    tokens = torch.randint(vocabulary, (positions, 1), device=DEVICE)
    numbers, mask = 0.03 * torch.randn(positions, device=DEVICE), torch.arange(positions, device=DEVICE) % 4 == 0

    def run() -> None:
        log_probs = (states @ head.T).float().log_softmax(-1).gather(1, tokens)[:, 0]
        ((grpo(log_probs, numbers - 12, numbers - 12, numbers) * mask).sum() / mask.sum()).backward()

    serve(run, settle=settle)


def agent_step() -> None:
    """A lock-step loop, as in Search-R1 and in TRL's tool calls: each turn is one generate on all the histories."""
    model, reference = load(trained=True), load(trained=False)
    optimiser = optimiser_of(model)
    episodes = [(group["prompt"], turns) for group in JOB["groups"] for turns in group["episodes"]]

    def play() -> list[tuple[list[int], list[int]]]:
        """Return each episode's tokens, and the positions that were sampled."""
        played: list[tuple[list[int], list[int]]] = [(list(prompt), []) for prompt, _ in episodes]
        for turns in zip(*(turns for _, turns in episodes), strict=True):
            longest = max(len(tokens) for tokens, _ in played)
            ids = torch.tensor([[0] * (longest - len(tokens)) + tokens for tokens, _ in played], device=DEVICE)
            lengths = torch.tensor([len(tokens) for tokens, _ in played], device=DEVICE)
            mask = torch.arange(longest, 0, -1, device=DEVICE) <= lengths[:, None]
            with narrow():
                most = max(turn["sampled"] for turn in turns)
                sampled = model.generate(ids, attention_mask=mask.long(), max_new_tokens=most, **SAMPLING)
            for (tokens, positions), turn, action in zip(played, turns, sampled[:, longest:].tolist(), strict=True):
                positions.extend(range(len(tokens), len(tokens) + turn["sampled"]))
                tokens.extend(action[: turn["sampled"]] + turn["observation"])
        return played

    def run() -> None:
        played = play()
        count = sum(len(positions) for _, positions in played)
        # One episode at a time has no padding, and logits only where they are trained.
        for i, (tokens, positions) in enumerate(played):
            ids, at = torch.tensor([tokens], device=DEVICE), torch.tensor(positions, device=DEVICE)

            def score(scorer: Any, ids: Any = ids, at: Any = at) -> Any:
                with narrow():
                    logits = scorer(ids, logits_to_keep=at - 1, use_cache=False).logits[0].float()
                return logits.log_softmax(-1).gather(1, ids[0, at, None])[:, 0]

            with torch.no_grad():
                under_reference = score(reference)
            log_probs = score(model)
            (grpo(log_probs, log_probs.detach(), under_reference, i % 4 - 1.5).sum() / count).backward()
        step(model, optimiser)

    serve(run, settle=settle)


{"decode": decode, "backward": backward, "loss": loss, "agent_step": agent_step}[JOB["name"]]()
