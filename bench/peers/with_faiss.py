"""Searches FAISS's flat index, with one batch of queries."""

from pathlib import Path

import faiss
from worker import JOB, serve

index = faiss.read_index(str(Path(JOB["folder"], "drawn.faiss")))
queries = faiss.read_index(str(Path(JOB["folder"], "queries.faiss"))).reconstruct_n(0, JOB["batch"])
serve(lambda: index.search(queries, JOB["top"]))
