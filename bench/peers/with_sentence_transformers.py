"""Encodes passages with sentence-transformers, which sorts them by length and batches them."""

from sentence_transformers import SentenceTransformer
from worker import JOB, serve

BATCH = 32
model = SentenceTransformer(JOB["encoder"], device="cpu")
model.encode(JOB["texts"][:BATCH])
serve(lambda: model.encode(JOB["texts"], batch_size=BATCH))
