"""Decodes with llama.cpp, which pip compiles for this processor."""

import json
import os
import tempfile
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np
from safetensors.numpy import load_file
from worker import IN_BFLOAT16, JOB, serve

config = json.loads(Path(JOB["model"], "config.json").read_text())


def convert(path: str) -> None:
    """Write the model in the job's precision. Its weights are random, so the rotary pairs keep their order."""
    layers = config["num_hidden_layers"]
    file, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    file.add_block_count(layers)
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(config["num_attention_heads"])
    file.add_head_count_kv(config["num_key_value_heads"])
    file.add_layer_norm_rms_eps(1e-6)
    file.add_vocab_size(config["vocab_size"])
    file.add_tokenizer_model("no_vocab")
    for name, tensor in load_file(JOB["model"] + "/model.safetensors").items():
        kind = gguf.GGMLQuantizationType["BF16" if IN_BFLOAT16 and tensor.ndim == 2 else "F32"]
        file.add_tensor(names.get_name(name, try_suffixes=(".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


prompts = [group["prompt"] for group in JOB["groups"]]
rows, last, length = len(prompts), len(prompts[0]) - 1, JOB["groups"][0]["episodes"][0][0]["sampled"]

llama.llama_backend_init()
with tempfile.NamedTemporaryFile() as converted:
    convert(converted.name)
    model = llama.llama_model_load_from_file(converted.name.encode(), llama.llama_model_default_params())
settings = llama.llama_context_default_params()
settings.n_seq_max, settings.n_ctx = rows, rows * (last + length)
settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
settings.type_k = settings.type_v = llama.GGML_TYPE_F16 if IN_BFLOAT16 else llama.GGML_TYPE_F32
settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED  # which is faster here
context = llama.llama_init_from_model(model, settings)
memory, batch = llama.llama_get_memory(context), llama.llama_batch_init(max(rows, last), 0, 1)


def feed(entries: list[tuple[int, int, int]], wants_logits: bool) -> None:
    """Decode entries of token, position and row."""
    batch.n_tokens = len(entries)
    for i, (token, position, row) in enumerate(entries):
        batch.token[i], batch.pos[i], batch.logits[i] = token, position, wants_logits
        batch.n_seq_id[i], batch.seq_id[i][0] = 1, row
    if llama.llama_decode(context, batch) != 0:
        raise RuntimeError("llama_decode failed")


def rewind() -> None:
    for row in range(rows):
        llama.llama_memory_seq_rm(memory, row, last, -1)


def run() -> None:
    tokens = [prompt[last] for prompt in prompts]
    for position in range(last, last + length):
        feed([(token, position, row) for row, token in enumerate(tokens)], wants_logits=True)
        logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (rows, config["vocab_size"]))
        cumulative = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
        tokens = [int(np.searchsorted(sums, np.random.random() * sums[-1])) for sums in cumulative]


for row, prompt in enumerate(prompts):
    feed([(token, position, row) for position, token in enumerate(prompt[:last])], wants_logits=False)
serve(run, before=rewind)
