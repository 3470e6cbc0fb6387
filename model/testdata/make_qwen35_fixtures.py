"""Write the fixtures of Qwen3.5 and of YaRN from transformers and PEFT, in float32.

Run from this folder: python make_qwen35_fixtures.py
"""

import json
from typing import Any

import peft
import torch
import transformers
from make_fixtures import HERE, SHAPE, fresh, load, make_tokenizer, randomise, write_expected
from safetensors.torch import load_file, save_file

TEXT = SHAPE | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 10,
    "linear_value_head_dim": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 100.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "patch_size": 2,
    "out_hidden_size": SHAPE["hidden_size"],
    "num_position_embeddings": 4,
}
ADAPTED = ["in_proj_qkv", "in_proj_z", "out_proj", "q_proj", "k_proj", "v_proj", "o_proj"]
ADAPTED += ["gate_proj", "up_proj", "down_proj"]
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 8.0, "original_max_position_embeddings": 32}


def load_nested(name: str) -> Any:
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        HERE / name, dtype=torch.float32, attn_implementation="eager"
    )
    model.model.visual.requires_grad_(False)
    return model


def write_hybrid(tokenizer: Any) -> None:
    config = transformers.Qwen3_5Config(text_config=TEXT, vision_config=VISION)
    folder, model = fresh("qwen35"), transformers.AutoModelForImageTextToText.from_config(config)
    randomise(model.named_parameters())
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if name.endswith("A_log"):  # from slow decays, which last 200 tokens, to fast ones
                tensor.copy_(torch.linspace(-6, 0.5, len(tensor)))
            elif "norm" in name and "linear_attn" not in name:
                tensor -= 1  # these are centred on 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    # The releases are in bfloat16 but for two tensors a layer, and have a draft head that transformers passes over.
    tensors = load_file(folder / "model.safetensors") | {"mtp.fc.weight": torch.randn(4, 6)}
    precise = ("A_log", "linear_attn.norm.weight")
    stored = {name: tensor if name.endswith(precise) else tensor.bfloat16() for name, tensor in tensors.items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    processor = {"image_processor_type": "Qwen2VLImageProcessorFast"}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor) + "\n")
    write_expected(folder, load_nested("qwen35"), len(tokenizer), with_steps=True)

    folder = fresh("qwen35-lora")
    adapted = peft.get_peft_model(load_nested("qwen35"), peft.LoraConfig(r=4, lora_alpha=6, target_modules=ADAPTED))
    randomise((name, p) for name, p in adapted.named_parameters() if p.requires_grad)
    adapted.peft_config["default"].base_model_name_or_path = "testdata/qwen35"
    adapted.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)
    write_expected(folder, adapted, len(tokenizer), with_steps=False)


def write_yarn(tokenizer: Any) -> None:
    shape = SHAPE | {"num_hidden_layers": 1, "max_position_embeddings": 256}
    config = transformers.Qwen3Config(**shape, tie_word_embeddings=True, head_dim=16, rope_parameters=YARN)
    folder, model = fresh("yarn"), transformers.AutoModelForCausalLM.from_config(config)
    randomise(model.named_parameters())
    model.bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_expected(folder, load(folder), len(tokenizer), with_steps=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    write_hybrid(make_tokenizer())
    write_yarn(make_tokenizer())
