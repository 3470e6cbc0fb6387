# SearchMaster, scaled down: Qwen3-4B at 32,768 tokens, where the paper has Qwen3.5-9B at 256K. Not yet run; see ../README.md.
recipe: searchmaster
model: Qwen/Qwen3-4B
index: open-researcher.idx
episode.context: 32768
