"""Compare transformers' or PEFT's reading of an export with Forage's reading of the run it came from.

Usage: python check_export.py FORAGE RUN EXPORT
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers

TEXT = "<think>I need to search.</think>\n<search>Which river flows through Paris?</search> what is the mayor of"


def main(forage: str, run: str, export: str) -> int:
    with tempfile.NamedTemporaryFile("w") as texts:
        print(json.dumps({"text": TEXT}), file=texts, flush=True)
        command = [forage, "score", "--model", run, "--set", "engine.precision=float32", "--json", texts.name]
        ours = json.loads(subprocess.check_output(command))
    size = len(transformers.AutoTokenizer.from_pretrained(export))
    tokens = torch.tensor(ours["tokens"])
    is_adapter = Path(export, "adapter_config.json").exists()
    base = peft.PeftConfig.from_pretrained(export).base_model_name_or_path if is_adapter else export
    sees_images = hasattr(transformers.AutoConfig.from_pretrained(base), "vision_config")
    loader = transformers.AutoModelForImageTextToText if sees_images else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(base, dtype=torch.float32)
    if is_adapter:
        model = peft.PeftModel.from_pretrained(model, export)
    with torch.no_grad():
        logits = model(tokens[None]).logits[0, :-1, :size]
    theirs = logits.log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    difference = (theirs - torch.tensor(ours["logprobs"])).abs().max().item()
    print(f"log-probabilities of {len(theirs)} tokens differ by at most {difference:.1e}")
    return int(not difference < 1e-3)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
