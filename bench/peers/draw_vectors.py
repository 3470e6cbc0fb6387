"""Draws vectors with the mean and the covariance of real ones, and has FAISS find the exact neighbours among both.

Usage: draw_vectors.py REAL_INDEX FOLDER COUNT TOP. The folder holds queries.faiss, and gets drawn.faiss and exact.json.
"""

import json
import sys
from pathlib import Path

import faiss
import numpy as np

real, folder, count, top = faiss.read_index(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
vectors = real.reconstruct_n()
variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
spread = (axes * np.sqrt(variances.clip(min=0))).T.astype(np.float32)

random, drawn = np.random.default_rng(1), faiss.IndexFlatIP(real.d)
while drawn.ntotal < count:
    noise = random.standard_normal((min(count - drawn.ntotal, 100_000), real.d), dtype=np.float32)
    block = vectors.mean(axis=0) + noise @ spread
    drawn.add(block / np.linalg.norm(block, axis=1, keepdims=True))
faiss.write_index(drawn, str(folder / "drawn.faiss"))

queries = faiss.read_index(str(folder / "queries.faiss")).reconstruct_n()


def neighbours(index: faiss.Index) -> list[list[int]]:
    """Some real passages occur twice. FAISS may give either copy, so a tie goes to the earlier here, as in Forage."""
    found = []
    for query, rows in zip(queries, np.sort(index.search(queries, 10 * top)[1]), strict=True):
        scores = (index.reconstruct_batch(rows).astype(np.float64) * query).sum(axis=1)
        found.append(rows[np.argsort(-scores, kind="stable")[:top]].tolist())
    return found


(folder / "exact.json").write_text(json.dumps({"real": neighbours(real), "drawn": neighbours(drawn)}))
