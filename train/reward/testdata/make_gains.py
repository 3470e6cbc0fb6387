"""Write gains.json: StepSearch's step rewards on MuSiQue, by scikit-learn. It holds indices, and no text.

Run from this folder: python make_gains.py PATH/migres_musique_200.jsonl
"""

import json
import random
import re
import string
import sys
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity


def normalise(text: str) -> str:
    text = "".join(c for c in text.lower() if c not in string.punctuation)
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text).split())


def cosines(document: str, gold: list[str]) -> list[float]:
    vectors = TfidfVectorizer().fit_transform([normalise(text) for text in [document, *gold]])
    return [float(cosine) for cosine in cosine_similarity(vectors[:1], vectors[1:])[0]]


def strangeness(row: dict[str, Any]) -> int:
    return len({c for p in row["paragraphs"] if p["is_supporting"] for c in p["paragraph_text"] if not c.isascii()})


def play(row: dict[str, Any], rng: random.Random) -> list[dict[str, Any]]:
    texts = [p["paragraph_text"] for p in row["paragraphs"]]
    gold = [p["paragraph_text"] for p in row["paragraphs"] if p["is_supporting"]]
    nearest, earlier, rounds = [0.0] * len(gold), set[str](), []
    for _ in range(3):
        hits = rng.sample(range(len(texts)), 3)
        now = [max(column) for column in zip(*(cosines(texts[i], gold) for i in hits), strict=True)]
        gain = sum(max(c - m, 0) for c, m in zip(now, nearest, strict=True)) / len(gold)
        redundancy = sum(texts[i] in earlier for i in hits) / len(hits)
        rounds.append({"Hits": hits, "Gain": round(gain, 12), "Redundancy": round(redundancy, 12)})
        nearest = [max(pair) for pair in zip(now, nearest, strict=True)]
        earlier.update(texts[i] for i in hits)
    return rounds


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    # Package dataset drops a repeated paragraph, which would shift the indices.
    usable = [
        i
        for i, row in enumerate(rows)
        if len({(p["title"], p["paragraph_text"]) for p in row["paragraphs"]}) == len(row["paragraphs"])
    ]
    # Half are those whose gold paragraphs stray furthest from ASCII.
    usable.sort(key=lambda i: -strangeness(rows[i]))
    rng = random.Random(0)
    chosen = sorted(usable[:20] + rng.sample(usable[20:], 20))
    lines = [json.dumps({"Question": i, "Rounds": play(rows[i], rng)}, separators=(",", ":")) for i in chosen]
    Path(__file__).with_name("gains.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
