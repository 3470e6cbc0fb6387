# Search-R1's best row: Qwen2.5-7B by PPO. Not yet run; see ../README.md, which lists what still differs.
recipe: search-r1
model: Qwen/Qwen2.5-7B
data: hf://datasets/PeterJinGo/nq_hotpotqa_train/train.parquet
index: wiki.idx
retriever:
  mode: dense
  encoder: intfloat/e5-base-v2
  layout: search-r1
  max_tokens: 256
  passages: 21015324
episode:
  prompt_from_data: true
  passage: "Doc {number}(Title: {title_line}) {text}\n"
  cut_at_limit: true
credit.estimator: ppo
samples: 1
optimizer.mini_batches: 2 # of 256 episodes
save.every: 50
