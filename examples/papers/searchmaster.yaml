# SearchMaster with its paper's model, at 32,768 tokens where the paper has 256K. Not yet run; see ../README.md, which lists what still differs.
recipe: searchmaster
model: Qwen/Qwen3.5-9B
index: open-researcher.idx
retriever:
  mode: dense
  encoder: Qwen/Qwen3-Embedding-8B
  max_tokens: 4096
  passages: 15000000
episode.context: 32768
# The model's own thoughts would not fit the limits on an action and on a verifier's reply.
episode.thinking: "off"
chat.thinking: "off"
