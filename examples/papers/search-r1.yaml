# Search-R1's best row: Qwen2.5-7B by PPO. Not yet run; see ../README.md.
recipe: search-r1
model: Qwen/Qwen2.5-7B
data: hf://datasets/PeterJinGo/nq_hotpotqa_train/train.parquet
index: wiki.idx
credit.estimator: ppo
samples: 1
optimizer.mini_batches: 2 # of 256 episodes
save.every: 50
