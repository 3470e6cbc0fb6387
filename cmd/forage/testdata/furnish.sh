#!/bin/sh
# Fills a folder with small stand-ins for the files that the docs speak of.
set -eu
root=$PWD/../..
cd "$1"
cp -R "$root/model/testdata/qwen3" tiny
sed -i 's/"max_position_embeddings": 512/"max_position_embeddings": 32768/' tiny/config.json
cp -R "$root/examples" "$root/model/testdata/bert" "$root/model/testdata/reranker" "$root/model/testdata/flat-index" .
cp examples/hooks/*.py examples/first-hour.yaml .

for name in train.jsonl train.parquet dev.jsonl musique_train.jsonl hotpot_dev.json keys.jsonl new.jsonl browsecomp_plus.jsonl; do
	cp "$root/cmd/forage/testdata/stored/questions.jsonl" $name
done
printf 'question,answer\nWhere was Ada born?,Bath\nWhich river runs through Bath?,Avon\nWhere is York?,north\n' >questions.csv
mkdir notes qrels
echo 'Ada was born in Bath, on the Avon.' >notes/ada.md
printf '%s\n' '{"id": "1", "contents": "\"Bath\"\nThe river Avon runs through Bath."}' | gzip >wiki-18.jsonl.gz
echo '{"_id": "q", "text": "river"}' | tee queries.jsonl >texts.jsonl
printf 'query-id\tcorpus-id\tscore\nq\t1\t1\n' >qrels/test.tsv
echo '{"messages": [{"role": "user", "content": "river"}, {"role": "assistant", "content": "Doc 1: Avon"}]}' >searches.jsonl
printf 'model: tiny\ndata: train.jsonl\n' >my.yaml
echo '{{ tools | length if tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}
<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>{% endfor %}' >tools.jinja
