"""Write the fixtures of the encoders and of dense search, from transformers, sentence-transformers and FAISS.

Run from this folder: python make_encoder_fixtures.py
"""

import json
import random
import string
from typing import Any

import faiss
import sentence_transformers
import tokenizers
import torch
import transformers
from make_fixtures import HERE, SHAPE, fresh, make_tokenizer, randomise
from sentence_transformers.sentence_transformer import modules

LIMIT = 150
BERT = {"hidden_size": 40, "intermediate_size": 52, "num_hidden_layers": 2, "num_attention_heads": 5}
SENTENCE = "Foxes forage at night, and cache what they cannot eat in shallow holes. "
TEXTS = [
    "query: capital of France",
    'passage: "Paris"\nParis is the capital of France.',
    "",
    "Zoë's CAFÉ in 東京 costs $3.50 — naïve, isn't it?",
    SENTENCE * 2,
    SENTENCE * 60,  # which is over every limit
]
LONG = TEXTS[5]
PAIRS = [(TEXTS[0], TEXTS[1]), (TEXTS[3], LONG), (LONG, TEXTS[4]), (LONG, LONG), (LONG + "a", LONG)]


def make_wordpiece() -> Any:
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters, *("##" + c for c in letters)]
    return transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})


def save_random(name: str, model: Any, tokenizer: Any) -> str:
    randomise((key.lower(), tensor) for key, tensor in model.named_parameters())
    for key, tensor in model.named_parameters():  # or all texts would have nearly the same vector
        if "word_embeddings" in key:
            tensor *= 10
        elif key.endswith(("bias", "output.dense.weight")):
            tensor *= 0.3
    folder = fresh(name)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def add_pooling(folder: str, pooling: str, prompts: dict[str, str]) -> None:
    body = modules.Transformer(folder, max_seq_length=LIMIT)
    head = [modules.Pooling(body.get_embedding_dimension(), pooling), modules.Normalize()]
    whole = sentence_transformers.SentenceTransformer(modules=[body, *head], prompts=prompts)
    whole.save(folder, create_model_card=False)


def write_models() -> None:
    wordpiece = make_wordpiece()
    config = transformers.BertConfig(vocab_size=len(wordpiece), max_position_embeddings=160, num_labels=1, **BERT)
    bert = save_random("bert", transformers.BertModel(config), wordpiece)
    add_pooling(bert, "mean", {"query": "q: ", "document": "d: "})
    save_random("reranker", transformers.BertForSequenceClassification(config), wordpiece)

    tokenizer = make_tokenizer()
    ending = tokenizers.processors.TemplateProcessing(single="$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)])
    tokenizer.backend_tokenizer.post_processor = ending
    tokenizer.pad_token, tokenizer.chat_template = "<|endoftext|>", None
    qwen = transformers.Qwen3Model(transformers.Qwen3Config(head_dim=16, **SHAPE))
    add_pooling(save_random("qwen3-embedding", qwen, tokenizer), "lasttoken", {"query": "Find:"})


def locate(name: str) -> str:
    return name if "/" in name else str(HERE / name)


def encode(name: str, pooling: str, limit: int) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate(name))
    model = transformers.AutoModel.from_pretrained(locate(name), attn_implementation="eager", dtype=torch.float32)
    vectors = []
    for text in TEXTS:
        states = model(**tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")).last_hidden_state[0]
        pooled = {"mean": states.mean(0), "cls": states[0], "lasttoken": states[-1]}[pooling]
        vectors.append([round(x, 6) for x in (pooled / pooled.norm()).tolist()])
    return {"Name": name, "Pooling": pooling, "MaxTokens": limit, "Vectors": vectors}


def score(name: str, limit: int) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate(name))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(locate(name), attn_implementation="eager")
    inputs = [tokenizer(*pair, truncation=True, max_length=limit, return_tensors="pt") for pair in PAIRS]
    return {"Name": name, "Scores": [round(model(**pair).logits.item(), 6) for pair in inputs]}


def write_faiss() -> None:
    """Search-R1's files in small: its corpus, and an index that is split inside a number."""
    rng = random.Random(1)

    def words(count: int) -> str:
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 6))) for _ in range(count))

    folder = fresh("flat-index")
    folder.mkdir(exist_ok=True)
    contents = [f'"{words(2)}"\n{words(rng.randint(1, 6))}' for _ in range(150)]
    rows = [json.dumps({"id": str(i), "contents": text}) + "\n" for i, text in enumerate(contents)]
    (folder / "corpus.jsonl").write_text("".join(rows))

    model = sentence_transformers.SentenceTransformer(str(HERE / "bert"))
    index = faiss.IndexFlatIP(BERT["hidden_size"])
    index.add(model.encode_document(contents))
    written = faiss.serialize_index(index).tobytes()
    cut = 45 + 97 * 4 * BERT["hidden_size"] + 51
    (folder / "part_aa").write_bytes(written[:cut])
    (folder / "part_ab").write_bytes(written[cut:])

    queries = [words(3) for _ in range(20)] + [contents[97]]
    scores, found = index.search(model.encode_query(queries), 5)
    results = zip(queries, found.tolist(), scores.tolist(), strict=True)
    hits = [{"Query": q, "Rows": r, "Scores": s} for q, r, s in results]
    (folder / "hits.json").write_text(json.dumps(hits) + "\n")


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    write_models()
    encoders = [
        ("bert", "mean", LIMIT),
        ("bert", "cls", 20),
        ("qwen3-embedding", "lasttoken", LIMIT),
        ("intfloat/e5-small-v2", "mean", 512),
        ("sentence-transformers/all-MiniLM-L6-v2", "mean", 256),
    ]
    expected = {
        "Texts": TEXTS,
        "Pairs": PAIRS,
        "Encoders": [encode(*each) for each in encoders],
        "Rerankers": [score("reranker", 160), score("cross-encoder/ms-marco-MiniLM-L6-v2", 512)],
    }
    (HERE / "encoders.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")
    write_faiss()
