# Sized so that a 1.5B model should take many steps in half an hour on one GPU. Not yet run.
recipe: s3-r1
steps: 200
questions: 64
episode: {turn_tokens: 256, context: 4096}
optimizer: {learning_rate: 3e-6, warm_up: 0.02, mini_batches: 2} # the clips act from the second on
reward.format: {structure: 0.1}
save: {every: 200, keep: 1} # a checkpoint takes 18 GB
