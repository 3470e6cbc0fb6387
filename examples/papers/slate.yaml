# SLATE: Qwen2.5-7B with LoRA, judged by Gemma 3 on a server. Not yet run; see ../README.md.
recipe: slate
model: Qwen/Qwen2.5-7B
data: hf://datasets/PeterJinGo/nq_hotpotqa_train/train.parquet
index: wiki.idx
chat:
  url: http://localhost:8000/v1
  model: google/gemma-3-27b-it
  concurrency: 256
