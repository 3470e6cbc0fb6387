"""Write digests of the tokens that Search-R1 gives its model, by transformers.

Run from this folder: python make_search_r1.py DATA_FOLDER
"""

import hashlib
import json
import sys
from pathlib import Path

import pyarrow.parquet
import transformers

data = Path(sys.argv[1])
tokenizer = transformers.Qwen2Tokenizer.from_pretrained(data / "qwen/Qwen2.5-7B-Instruct")


def digest(tokens: list[int]) -> str:
    return hashlib.sha256(f"[{' '.join(map(str, tokens))}]".encode()).hexdigest()[:16]


def observe(contents: list[str]) -> list[int]:
    """Each passage keeps its title's quotes, and the whole is cut at 500 tokens."""
    lines = ["Doc {}(Title: {}) {}\n".format(i + 1, *text.split("\n", 1)) for i, text in enumerate(contents)]
    shown = f"\n\n<information>{''.join(lines).strip()}</information>\n\n"
    return list(tokenizer.encode(shown, add_special_tokens=False))[:500]


prompts = pyarrow.parquet.read_table(data / "parquet/searchr1_nq_test.parquet")["prompt"].to_pylist()
templated = tokenizer.apply_chat_template(prompts, add_generation_prompt=True, return_dict=False)
corpus = [json.loads(line)["contents"] for line in (data / "corpus/searchr1_corpus.jsonl").read_text().splitlines()]
observations = [observe(corpus[first : first + top]) for top in (1, 3, 4, 5) for first in range(len(corpus) - top + 1)]
digests = {
    "Prompts": [str(len(prompts)), digest([token for tokens in templated for token in tokens])],
    "Observations": [digest(tokens) for tokens in observations],
}
Path("search_r1.json").write_text(json.dumps(digests) + "\n")
