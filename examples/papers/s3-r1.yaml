# S3-R1: Qwen2.5-7B on MuSiQue and on questions written from its hardest. Not yet run; see ../README.md, which lists what still differs.
recipe: s3-r1
model: Qwen/Qwen2.5-7B
data: [hf://datasets/dgslibisey/MuSiQue/musique_ans_v1.0_train.jsonl, new.jsonl]
index: musique.idx
save.every: 50
