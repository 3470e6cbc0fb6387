"""Records how transformers tokenizes, for the Go tests beside this folder.

Usage: python make_golden.py QWEN_DIR, where QWEN_DIR holds Qwen2.5-7B-Instruct/
(vocab.json, merges.txt, tokenizer_config.json) and Qwen3-4B/ (tokenizer_config.json).
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

HERE = Path(__file__).parent

TEXTS = [
    "",
    " ",
    "Who was born in 1984?\n\n  Cafe\u0301 東京 🦙",
    "\0before\0\ufdd2after\0",
    "a<|im_end|>b <|endoftext|><|eot_id|><<|im_start|>>",
    "<think>\nhm</think><search> x </search><tool_call>",
    "\ufdd0 \ufdd0\ufdd1 \ufdd0\ufdd2 \ufdd0\ufdd3 \ufdd0\ufdd4",
]

CONVERSATIONS = [
    [("user", "Who was born in Paris?")],
    [("system", " Be brief.\x1f\u00a0"), ("user", "\n\n merges with the line break before it \n")],
    [("user", "{{ 7 * 7 }} {% if x %} {# no #} \\n a\0b \ufdd0\ufdd3")],
    [("user", "")],
    [
        ("user", "Où?"),
        ("assistant", "<think>\nsearch é\n</think>\n\nWait."),
        ("user", "And?"),
        ("assistant", "<think>\nagain é\n</think>\n\nHere."),
        ("tool", "<b>\"Tōkyō\"</b> & 'more'\t\u2028\0\x1b\\"),
    ],
]


def load_qwen(qwen: Path, model: str) -> PreTrainedTokenizerFast:
    """Qwen3 has Qwen2.5's vocabulary, with its own added tokens and template."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(qwen / "Qwen2.5-7B-Instruct/vocab.json", folder)
        shutil.copy(qwen / "Qwen2.5-7B-Instruct/merges.txt", folder)
        shutil.copy(qwen / model / "tokenizer_config.json", folder)
        return AutoTokenizer.from_pretrained(folder)


def make_llama(folder: Path) -> PreTrainedTokenizerFast:
    """Writes a tiny tokenizer with byte fallback and a BOS, beside a Llama 3-style template."""
    bos, eos = "<|begin_of_text|>", "<|eot_id|>"
    merges = [("▁", "w"), ("a", "s"), ("▁w", "as"), ("i", "n"), ("▁", "in"), ("\n", "\n")]
    pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    pieces += [*"▁wasin\n", *(left + right for left, right in merges)]
    vocab = {piece: i for i, piece in enumerate(pieces)}

    tokenizer = Tokenizer(models.BPE(vocab, merges, byte_fallback=True))
    tokenizer.add_special_tokens([bos, eos, "<|start_header_id|>", "<|end_header_id|>"])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    # Both must be ignored.
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=64, pad_token=eos)

    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"bos_token": {"__type": "AddedToken", "content": bos, "normalized": False}, "eos_token": eos}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n")
    return PreTrainedTokenizerFast.from_pretrained(folder)


def record(name: str, tokenizer: PreTrainedTokenizerFast) -> None:
    texts = [
        {
            "text": text,
            "ids": tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True),
            "document": tokenizer.encode(text),
        }
        for text in TEXTS
    ]
    prompts = []
    for conversation in CONVERSATIONS:
        messages = [{"role": role, "content": content} for role, content in conversation]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        prompts.append({"messages": messages, "text": text, "ids": ids})
    golden = {"size": len(tokenizer), "end": tokenizer.eos_token_id, "texts": texts, "prompts": prompts}
    (HERE / f"{name}.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    qwen = Path(sys.argv[1])
    record("qwen2.5", load_qwen(qwen, "Qwen2.5-7B-Instruct"))
    record("qwen3", load_qwen(qwen, "Qwen3-4B"))
    # AutoTokenizer would rebuild this one and split some whitespace unlike its tokenizer.json.
    record("smollm2", PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))
    record("llama", make_llama(HERE / "llama"))


if __name__ == "__main__":
    main()
