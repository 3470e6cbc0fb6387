# SLATE: Qwen2.5-7B with LoRA, judged by Gemma 3 on a server. Not yet run; see ../README.md, which lists what still differs.
recipe: slate
model: Qwen/Qwen2.5-7B
data: hf://datasets/PeterJinGo/nq_hotpotqa_train/train.parquet
index: wiki.idx
retriever:
  mode: dense
  encoder: intfloat/e5-base-v2
  layout: search-r1
  max_tokens: 256
  passages: 21015324
episode.passage: "Doc {number}(Title: {title_line}) {text}\n"
chat:
  url: http://localhost:8000/v1
  model: google/gemma-3-27b-it
  concurrency: 256
