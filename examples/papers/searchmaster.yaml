# SearchMaster with its paper's model, at 32,768 tokens where the paper has 256K. Not yet run; see ../README.md.
recipe: searchmaster
model: Qwen/Qwen3.5-9B
index: open-researcher.idx
episode.context: 32768
# The model's own thoughts would not fit the limits on an action and on a verifier's reply.
episode.thinking: "off"
chat.thinking: "off"
