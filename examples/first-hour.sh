#!/usr/bin/env bash
# Takes a rented GPU machine with Debian or Ubuntu from a clone of Forage to held-out exact match before and after
# training, for Qwen2.5-1.5B on MuSiQue. It is meant to take about an hour. It has not yet been run on a GPU.
# It needs 60 GB of free disk. Run it again to go on after a failure.
set -euo pipefail
cd "$(dirname "$0")/.."

sudo=()
((EUID == 0)) || sudo=(sudo)
"${sudo[@]}" apt-get update
"${sudo[@]}" apt-get install --yes build-essential curl git zlib1g
tools=$HOME/.cache/forage/tools
export PATH=$PWD/bin:$tools/go/bin:$HOME/.cargo/bin:$PATH
mkdir -p "$tools"
[[ -x $tools/go/bin/go ]] || curl -fL https://go.dev/dl/go1.26.5.linux-amd64.tar.gz | tar -xz -C "$tools"
command -v rustup >/dev/null || curl -fL https://sh.rustup.rs | sh -s -- -y --profile minimal --no-modify-path
make

mkdir -p runs/first-hour
cp examples/first-hour.yaml runs/first-hour
cd runs/first-hour
forage doctor --device cuda
[[ -e musique.idx ]] || forage index hf://datasets/dgslibisey/MuSiQue/musique_ans_v1.0_train.jsonl hf://datasets/dgslibisey/MuSiQue/musique_ans_v1.0_dev.jsonl --out musique.idx
[[ -e dev ]] || forage split hf://datasets/dgslibisey/MuSiQue/musique_ans_v1.0_dev.jsonl --test 1000 --out dev
forage eval --config first-hour.yaml --model Qwen/Qwen2.5-1.5B-Instruct --data dev/test.jsonl --index musique.idx --out before.jsonl

# An interrupt saves the last whole step, so the clock may end the run.
if [[ ! -e run ]]; then
	timeout --foreground --signal=INT 35m forage train --config first-hour.yaml --model Qwen/Qwen2.5-1.5B-Instruct --index musique.idx \
		--data hf://datasets/dgslibisey/MuSiQue/musique_ans_v1.0_train.jsonl --out run || (($? == 124))
else
	timeout --foreground --signal=INT 35m forage train --resume run || (($? == 124))
fi
rm -f after.jsonl # of an earlier checkpoint

forage eval --model run --data dev/test.jsonl --index musique.idx --out after.jsonl
forage compare before.jsonl after.jsonl
