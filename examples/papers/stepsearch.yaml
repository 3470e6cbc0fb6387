# StepSearch: Qwen2.5-7B on MuSiQue, with search keys. Not yet run; see ../README.md.
recipe: stepsearch
model: Qwen/Qwen2.5-7B
data: keys.jsonl
index: musique.idx
save.every: 50
