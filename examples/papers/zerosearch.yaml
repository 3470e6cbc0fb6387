# ZeroSearch: Qwen2.5-3B by REINFORCE, with a prompted 14B simulator on a server. Not yet run; see ../README.md, which lists what still differs.
recipe: zerosearch
model: Qwen/Qwen2.5-3B
data: hf://datasets/PeterJinGo/nq_hotpotqa_train/train.parquet
chat:
  url: http://localhost:8000/v1
  model: Qwen/Qwen2.5-14B-Instruct
  concurrency: 256
