"""Usage: python search_loop.py MODEL SERVER_URL RETRIEVER_URL QUESTION..."""

import json
import re
import secrets
import sys
from typing import Any
from urllib.request import Request, urlopen

from transformers import AutoTokenizer

P: dict[str, Any] = {}
model, server, retriever, *questions = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)

# A special token in the protocol's wording is sealed, and only then is it encoded as one.
SEAL = secrets.token_hex()
SPECIAL = {number: token.content for number, token in tokenizer.added_tokens_decoder.items() if token.special}
special = "|".join(map(re.escape, SPECIAL.values()))
for key in ("observation", "passage", "reminder", "forced_answer", "forgotten") if special else ():
    P[key] = re.sub(special, lambda token: SEAL + token[0] + SEAL, P[key])


def post(url: str, **body: Any) -> Any:
    return json.load(urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})))


def fill(template: str, **values: object) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), template)


def encode(text: str) -> list[int]:
    tokens: list[int] = []
    for i, part in enumerate(text.split(SEAL)):
        tokens += tokenizer.encode(part, add_special_tokens=False, split_special_tokens=i % 2 == 0)
    return tokens


def cut(text: bytes, limit: int) -> bytes:
    """End within limit bytes, between words if one ends near there."""
    kept = text[:limit].decode(errors="ignore").encode()
    space = max(text.rfind(gap, 0, len(kept) + 1) for gap in b" \n\t")
    return text if len(text) <= limit else text[:space] if space > max(len(kept) - 24, 0) else kept


def search(query: str) -> str:
    """Return the passages that fit an observation: the longest are shortened, and then the last dropped."""
    found = post(retriever + "/retrieve", queries=[query], topk=P["top"], return_scores=True)["result"][0]
    pairs = [hit["document"]["contents"].partition("\n") for hit in found]
    titles = [re.sub(r'^"(.*)"$', r"\1", line) for line, _, _ in pairs]
    names = [{"title": t, "heading": t and t + ". ", "title_line": p[0]} for t, p in zip(titles, pairs, strict=True)]
    texts = whole = [cut(text.encode(), P["snippet_bytes"] or sys.maxsize) for _, _, text in pairs]
    while True:
        passages = "".join(
            fill(P["passage"], number=i + 1, text=t.decode(), **names[i]) for i, t in enumerate(texts)
        ).strip()
        shown = fill(P["observation"], passages=passages)
        if (size := len(encode(shown))) <= P["observation_tokens"] or P["cut_at_limit"]:
            return passages
        excess, limit = max((size - P["observation_tokens"]) * len(shown.encode()) // size, 1), max(map(len, texts))
        while limit and sum(max(len(t) - limit, 0) for t in texts) < excess:
            limit -= 1
        texts = [cut(t, limit) for t in texts] if limit else whole[: len(texts) - 1]


def act(tokens: list[int], most: int, opened: str = "") -> tuple[str, str]:
    """Sample an action onto tokens, and return its tool and argument."""
    ends = {"stop": ["</search>", "</answer>"], "include_stop_str_in_output": True, "return_token_ids": True}
    reply = post(server + "/v1/completions", model=model, prompt=tokens, max_tokens=most, temperature=0, **ends)
    choice = reply["choices"][0]
    sampled = choice.get("token_ids") or encode(choice["text"])
    has_ended = choice["finish_reason"] == "stop" and sampled and sampled[-1] in SPECIAL
    tokens += sampled[:-1] if has_ended else sampled  # nothing follows an end token
    call = re.search(r"<(search|answer)>((?:(?!<\1>).)*?)</\1>", opened + choice["text"], re.DOTALL)
    return (call[1], call[2].strip()) if call else ("", "")


def forget(tokens: list[int], replies: list[slice], most: int) -> tuple[list[int], list[slice]]:
    """Put a stub in place of the oldest replies until at most so many tokens are left, and say where each now lies."""
    stub, kept, moved = encode(fill(P["observation"], passages=P["forgotten"])), list(tokens), []
    for old in replies:
        start = old.start - (len(tokens) - len(kept))
        shown = min(tokens[old], stub, key=len) if len(kept) > most else tokens[old]
        kept[start : start + len(tokens[old])] = shown
        moved.append(slice(start, start + len(shown)))
    return kept, moved


def answer(question: str) -> str:
    passages = search(question).replace(SEAL, "") if "{passages}" in P["prompt"] else ""
    prompt = fill(P["prompt"], question=question, passages=passages)
    messages = [{"role": "system", "content": P["system"]}] * bool(P["system"]) + [{"role": "user", "content": prompt}]
    switch = {"enable_thinking": P["thinking"] == "on"} if P["thinking"] in ("on", "off") else {}
    tokens = list(tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, **switch))
    forgets = P["on_full_context"] == "forget"
    forced = encode(P["forced_answer"]) if forgets or P["on_full_context"] == "answer" else []
    replies: list[slice] = []
    end = P["context"] - (len(forced) + P["answer_tokens"] if forced else 0)
    for turn in range(P["turns"] + 1):
        tool, argument = act(tokens, min(P["turn_tokens"], end - len(tokens)))
        if tool == "answer" or (turn == P["turns"] and len(tokens) < end):
            return argument if tool == "answer" else ""
        reply = encode(fill(P["observation"], passages=search(argument)) if tool else P["reminder"])
        reply = reply[: P["observation_tokens"]] if tool else reply
        kept = tokens
        if forgets and end - len(tokens) - len(reply) < min(P["turn_tokens"], P["context"] // 4):
            kept, replies = forget(tokens, replies, end - len(reply) - P["context"] // 2)
        if len(kept) + len(reply) >= end or turn == P["turns"]:
            break
        tokens = kept + reply
        if tool:
            replies.append(slice(len(kept), len(tokens)))
    tool, argument = act(tokens + forced, P["answer_tokens"], "<answer>") if forced else ("", "")
    return argument if tool == "answer" else ""


for question in questions:
    print(answer(question))
