"""Writes SQuAD's articles as HTML pages without their questions, and 800 of the questions apart, to test forage learn.

Usage: squad_pages.py dev-v1.1.json.gz FOLDER. The folder gets html/, test.jsonl and tune.jsonl.
"""

import gzip
import html
import json
import random
import sys
from pathlib import Path

articles = json.loads(gzip.decompress(Path(sys.argv[1]).read_bytes()))["data"]
folder = Path(sys.argv[2])
(folder / "html").mkdir(parents=True)

rows: dict[str, dict[str, object]] = {}
for article in articles:
    title = html.escape(article["title"].replace("_", " "))
    lines = [f'<!doctype html><meta charset="utf-8"><title>{title}</title><h1>{title}</h1>']
    for paragraph in article["paragraphs"]:
        lines.append(f"<p>{html.escape(paragraph['context'])}</p>")
        for asked in paragraph["qas"]:
            question = asked["question"].strip()
            answers = list(dict.fromkeys(answer["text"] for answer in asked["answers"]))
            rows[question] = {"id": asked["id"], "question": question, "answers": answers}
    (folder / "html" / f"{article['title']}.html").write_text("\n".join(lines), encoding="utf-8")

shuffled = list(rows.values())
random.Random(1).shuffle(shuffled)
for name, part in (("test", shuffled[:500]), ("tune", shuffled[500:800])):
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part))
