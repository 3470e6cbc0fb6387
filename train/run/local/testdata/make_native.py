"""Record the tokens that transformers gives whole conversations with tools, for native_test.go.

Usage: python make_native.py QWEN_DIR, where QWEN_DIR holds Qwen2.5-7B-Instruct/ (vocab.json, merges.txt and
tokenizer_config.json), and Qwen3-4B/ and Qwen3.5-0.8B/ (tokenizer_config.json).
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

QWEN = Path(sys.argv[1])


def tool(name: str, description: str, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "search",
        "Searches the documents, and lists the passages that match best.",
        {"query": {"type": "string", "description": "What to look for."}},
    ),
    tool("years", "Counts <the> years.", {"to": {"type": "integer"}, "from": {"type": "integer"}}),
]


def reply(thought: str, content: str = "", **calls: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": (thought and f"<think>{thought}</think>\n") + content}
    if calls:
        message["content"] = message["content"].strip()
        message["tool_calls"] = [{"function": {"name": name, "arguments": given}} for name, given in calls.items()]
    return message


def conversation(thought: str) -> list[dict[str, Any]]:
    return [
        {"role": "user", "content": "Reason between <think> and </think>. Où est Bath?"},
        reply(thought, search={"query": "Bath"}),
        {"role": "tool", "content": '1. Bath: It lies on the "Avon".\nSo é.'},
        reply(thought, search={"query": 'Avon "é"'}, years={"to": 2000, "from": 1990}),
        {"role": "tool", "content": "1. Avon: A river."},
        {"role": "tool", "content": '{"from":1990,"to":2000}'},
        reply(thought, years={"to": 1}),
        {"role": "tool", "content": "Error: the arguments do not fit the schema: at '': missing property 'from'."},
        reply(thought, "England"),
    ]


def record(model: str, template_of: str, thought: str, **variables: bool) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(QWEN / "Qwen2.5-7B-Instruct/vocab.json", folder)
        shutil.copy(QWEN / "Qwen2.5-7B-Instruct/merges.txt", folder)
        shutil.copy(QWEN / model / "tokenizer_config.json", folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
    template = json.loads((QWEN / template_of / "tokenizer_config.json").read_text())["chat_template"]
    options = {"tools": TOOLS, "chat_template": template, "return_dict": False}
    return list(tokenizer.apply_chat_template(conversation(thought), **options, **variables))


GOLDEN = {
    "qwen2.5": record("Qwen2.5-7B-Instruct", "Qwen2.5-7B-Instruct", "Hm."),
    "qwen3 on": record("Qwen3-4B", "Qwen3-4B", "Hm.", enable_thinking=True),
    "qwen3 off": record("Qwen3-4B", "Qwen3-4B", "", enable_thinking=False),
    "qwen3.5 on": record("Qwen3-4B", "Qwen3.5-0.8B", "Hm.", enable_thinking=True),
    "qwen3.5 off": record("Qwen3-4B", "Qwen3.5-0.8B", "", enable_thinking=False),
    "qwen3.5 untidy": record("Qwen3-4B", "Qwen3.5-0.8B", "\n  Hm.  \n\n", enable_thinking=True),
}
(Path(__file__).parent / "native.json").write_text(json.dumps(GOLDEN, separators=(",", ":")) + "\n")
