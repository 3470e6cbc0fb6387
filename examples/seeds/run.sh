#!/usr/bin/env bash
# Trains two methods on three seeds each in the demo's world, offline and on a CPU, and ends with a table and a plot.
# Usage: run.sh DIR      Run it again to go on after an interruption. docs/comparing.md has the outcome.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
export PATH=$PATH:$here/../../bin CUDA_VISIBLE_DEVICES=
dir=${1:?give a folder for the runs}
mkdir -p "$dir"
cd "$dir"

# The demo makes the world, and the warm start that all six runs share. Its own run is not used, so one step will do.
if [[ ! -e world/run/manifest.json ]]; then
	[[ ! -e world/demonstrations.jsonl ]] || rm -r world # an unfinished demo cannot be resumed
	forage demo --set steps=1 --out world
fi
# In a question of two hops, the second refers to the first as #1.
grep -v '"#1' world/test.jsonl >one-hop.jsonl
grep '"#1' world/test.jsonl >two-hop.jsonl

groups=()
for method in search-r1 s3-r1; do
	for seed in 1 2 3; do
		run=runs/$method-$seed
		if [[ -e $run ]]; then
			forage train --resume "$run"
		else
			forage train --config "$here/tiny.yaml" --recipe "$method" --seed "$seed" --model world/warm \
				--data world/train.jsonl --index world/index --eval-data world/test.jsonl --out "$run"
		fi
		forage eval --config "$here/tiny.yaml" --model "$run" --set "seed=$seed" \
			--data one-hop.jsonl --data two-hop.jsonl --index world/index --out "$run.jsonl"
	done
	groups+=(--group "$method=runs/$method-*") # the results give the table, and the runs the curves
done

forage compare "${groups[@]}" --format latex --plot curves.svg --curve eval/em --curve searches >table.tex
forage compare "${groups[@]}" --format markdown
printf '%s\n' '\documentclass{article}' '\begin{document}' '\input{table}' '\end{document}' >paper.tex
if command -v pdflatex >/dev/null; then
	pdflatex -interaction=nonstopmode -halt-on-error paper.tex
else
	echo "pdflatex is not installed, so $dir/paper.tex was not compiled." >&2
fi
echo "The table is $dir/table.tex, and the plot is $dir/curves.svg." >&2
