# StepSearch: Qwen2.5-7B on MuSiQue, with search keys. Not yet run; see ../README.md, which lists what still differs.
recipe: stepsearch
model: Qwen/Qwen2.5-7B
data: keys.jsonl
index: musique.idx
save.every: 50
episode:
  observation: "\n\n<information> {passages} </information>\n\n"
  passage: "Doc {number}<## Title: {title} ##> {text}\n"
  cut_at_limit: true
