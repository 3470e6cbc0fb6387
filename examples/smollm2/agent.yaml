# Short episodes, for a 135M model on a CPU. Every stage of run.sh shares these settings.
episode:
  system: You search.
  prompt: "Use <search>query</search>, then <answer>text</answer>.\n{question}"
  observation: "\n<information>{passages}</information>\n"
  passage: "{heading} {text}"
  reminder: "\nUse <search> or <answer>.\n"
  forced_answer: "\n<answer>"
  turns: 2
  top: 1
  turn_tokens: 40
  observation_tokens: 56
  answer_tokens: 12
  context: 384
eval:
  rag_prompt: "{passages}\n{question}\nAnswer in a few words, between <answer> and </answer>."
  closed_prompt: "{question}\nAnswer in a few words, between <answer> and </answer>."
engine:
  slots: 32
  micro_batch: 1024
