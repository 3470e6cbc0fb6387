"""Encodes passages with sentence-transformers, which sorts them by length and batches them."""

from functools import partial
from timeit import timeit

from sentence_transformers import SentenceTransformer
from worker import JOB, serve

model = SentenceTransformer(JOB["encoder"], device="cpu")
encode = partial(model.encode, JOB["texts"])
model.encode(JOB["texts"][:32])

# Its default of 32 is not its fastest on a CPU, so it gets the best of several.
batch = min((2, 4, 8, 16, 32), key=lambda size: timeit(partial(encode, batch_size=size), number=1))
serve(partial(encode, batch_size=batch))
