# The settings with which forage demo trains its tiny model, for fewer steps.
steps: 80
questions: 16
samples: 8
episode:
  prompt: "{question}"
  observation: " <information> {passages} </information>"
  passage: "{text}"
  reminder: " again"
  forced_answer: " <answer>"
  forgotten: ""
  turns: 3
  top: 1
  turn_tokens: 12
  answer_tokens: 4
  context: 96
engine: {slots: 128, decode_chunk: 12, micro_batch: 2048}
optimizer: {learning_rate: 5e-4, beta2: 0.98, mini_batches: 1, warm_up: 0.05}
loss: {kl: 0.05, entropy: 0}
eval: {every: 10, temperature: 1} # greedy decoding of so small a model is unsteady
