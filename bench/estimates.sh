#!/usr/bin/env bash
# Takes three short runs of different shapes on the CPU, and sets the time of a step beside the estimate of forage plan.
# Usage: estimates.sh DIR QUESTION_FILE
set -euo pipefail
export PATH=$PATH:$(realpath "$(dirname "$0")/..")/bin CUDA_VISIBLE_DEVICES=
dir=$1 data=$2 small=HuggingFaceTB/SmolLM2-135M-Instruct

# compare NAME MODEL SETTING...
compare() {
	local run=$dir/$1 model=$2 settings=("${@:3}")
	[[ -e $run ]] || forage train --model "$model" --data "$data" --steps 3 --out "$run" "${settings[@]/#/--set=}" >/dev/null
	forage plan --run "$run" --json | python3 -c '
import json, sys
name, plan, steps = sys.argv[1], json.load(sys.stdin), [json.loads(line) for line in open(sys.argv[2])]
phases = plan["seconds_by_phase"]
estimated = [phases["decode"] + phases["prefill"], phases["score"], phases["update"]]
measured = [sum(step["seconds/" + phase] for step in steps) / len(steps) for phase in ("collect", "score", "update")]
pairs = [*zip(estimated, measured), (sum(estimated), sum(measured))]
print("|", name, *(f"| {e:.1f}, {m:.1f}" for e, m in pairs), f"| {sum(estimated) / sum(measured) - 1:+.0%} |")
' "$1" "$run/metrics.jsonl"
}

echo '| Seconds: estimated, measured | Sampling | Scoring | Updates | Step | Error |'
echo '|---|---|---|---|---|---|'
compare many-short $small questions=8 samples=4 episode.turns=1 episode.turn_tokens=16 optimizer.mini_batches=2
compare few-long $small questions=1 samples=4 episode.turns=4 episode.turn_tokens=100 temperature=1.5 loss.kl=0
compare adapter HuggingFaceTB/SmolLM2-360M-Instruct questions=3 samples=3 episode.turns=2 episode.turn_tokens=32 \
	lora.rank=16 engine.precision=bfloat16
