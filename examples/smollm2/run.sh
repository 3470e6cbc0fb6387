#!/usr/bin/env bash
# Trains SmolLM2-135M-Instruct on real multi-hop questions, on a CPU. docs/results.md has the outcome.
# Usage: run.sh DIR QUESTION_FILE...      Run it again to go on after an interruption.
#
# Fixed before any score was seen: the split, and that reinforcement learning is judged by gold recall.
set -euo pipefail
config=$(realpath "$(dirname "$0")/agent.yaml")
export PATH=$PATH:$(realpath "$(dirname "$0")/../..")/bin CUDA_VISIBLE_DEVICES= # a GPU has other defaults
dir=$1
shift
model=HuggingFaceTB/SmolLM2-135M-Instruct
common=(--config "$config" --index "$dir/index")

# stage NAME ARGS... starts a run, or resumes it.
stage() {
	if [[ -e $dir/$1 ]]; then forage train --resume "$dir/$1"; else forage "${@:2}" --out "$dir/$1"; fi
}

# score NAME ARGS... plays the held-out questions that it has not yet played.
score() { forage eval "${common[@]}" --data "$dir/data/test.jsonl" --out "$dir/$1.jsonl" "${@:2}"; }

mkdir -p "$dir"
[[ -e $dir/index ]] || forage index "$@" --out "$dir/index"
[[ -e $dir/data ]] || forage split "$@" --test 300 --out "$dir/data"
[[ -e $dir/demos.jsonl ]] || forage synth demos "${common[@]}" --data "$dir/data/train.jsonl" --out "$dir/demos.jsonl"

stage warm sft --config "$config" --model "$model" --data "$dir/demos.jsonl" --steps 24 \
	--set questions=4 --set lora.rank=16 --set optimizer.learning_rate=2e-3
stage reinforced train "${common[@]}" --model "$dir/warm" --data "$dir/data/train.jsonl" --steps 32 --recipe s3-r1 \
	--set questions=8 --set samples=4 --set reward.em=0 --set reward.f1=0.5 --set reward.recall=1 --set reward.allow_missing=true \
	--set loss.kl=0 --set loss.entropy=0 --set lora.rank=16 --set optimizer.learning_rate=3e-4 --set optimizer.warm_up=0.06 --set save.every=4

score reinforced --model "$dir/reinforced"
score warm --model "$dir/warm"
score empty --model "$dir/reinforced" --control empty
score untrained --model "$model" --mode closed,rag,agent
score two-passages --model "$model" --mode rag --set episode.top=2 --set episode.observation_tokens=112
forage compare "$dir"/{warm,untrained,two-passages,reinforced,empty}.jsonl --format markdown
