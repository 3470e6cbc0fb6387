#!/usr/bin/env bash
# The script "run" of the bundles that `make gpu-check` builds. docs/gpu-check.md describes it.
set -euo pipefail

usage="usage: [DEVICE=cuda|cpu] [REPORT=FOLDER] [CACHE=FOLDER] $0 [numbers] [shape] [constants]
The .tar.xz bundle also has: [PYTHON=python3] $0 [doctor] [parity] [demo] [bench] [steps]"
bundle=$(dirname "$(realpath "$0")")
device=${DEVICE:-cuda}
report=$(realpath -m "${REPORT:-report}")
cache=$(realpath -m "${CACHE:-${TMPDIR:-/tmp}/forage-gpu-check-$UID}")
export FORAGE_TEST_DEVICE=$device FORAGE_PROGRAM_CACHE=$cache/programs

# limited runs a program for as long as is left of its stage's eight minutes.
limited() {
	timeout --foreground --verbose --kill-after=5s "$((SECONDS < 480 ? 480 - SECONDS : 1))s" "$@"
}

# quoted turns what a command prints into a block of Markdown, line by line.
quoted() {
	echo
	"$@" 2>&1 | sed -u '/^=== /d; s/^/    /'
}

check() {
	limited "$bundle/check" -device "$device" -cache "$cache" -report "$report" "$@"
}

stage_numbers() {
	local status=0
	XLA_FLAGS="${XLA_FLAGS:-} --xla_dump_to=$scratch/dump" stage_doctor || status=1
	find "$scratch" -name '*gpu_target_config.pbtxt' -exec cp {} "$report/gpu_target_config.pbtxt" \; -quit
	check parity calls || status=1
	stage_demo || status=1
	return $status
}

stage_shape() {
	check step
}

stage_constants() {
	local status=0
	check constants products || status=1
	XLA_FLAGS="${XLA_FLAGS:-} --xla_gpu_enable_triton_gemm=true --xla_gpu_autotune_level=4" check products || status=1
	return $status
}

stage_doctor() {
	quoted limited "$bundle/forage" doctor --device "$device"
}

stage_parity() {
	cd "$bundle/model" && quoted limited ./model.test -test.short -test.v
}

demo() {
	local result em
	result=$(limited "$bundle/forage" demo --device "$device" --json --out "$(mktemp -du -p "$scratch")") || return
	echo "$result"
	em=$(sed -n 's/.*"em_after": *\([0-9.e+-]*\).*/\1/p' <<<"$result")
	if ! awk -v em="$em" 'BEGIN { exit !(em + 0 >= 0.9) }'; then
		echo "em_after is ${em:-missing}, and must be at least 0.9"
		return 1
	fi
}

stage_demo() {
	quoted demo
}

compare() {
	limited "$bundle/bench/compare" -device "$device" -python "${PYTHON:-python3}" -peers "$bundle/bench" "$@"
}

stage_bench() {
	compare decode backward loss
}

stage_steps() {
	compare -rounds 2 grpo_step agent_step
}

(($#)) || set -- numbers shape constants
for stage; do
	if ! declare -F "stage_$stage" >/dev/null; then
		echo "$usage" >&2
		exit 2
	fi
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$report" "$cache"
[[ -s $report/report.md ]] || echo "# $("$bundle/forage" --version) on $device" >"$report/report.md"

# Time on a GPU is dear, so a failure does not stop the later stages, and every line is in the report at once.
status=0
for stage; do
	SECONDS=0 verdict=passed
	printf '\n## %s\n' "$stage" >>"$report/report.md"
	"stage_$stage" 2>&1 | tee -a "$report/report.md" || verdict=FAILED status=1
	printf '\n%s\n' "$stage on $device: $verdict in $SECONDS s" | tee -a "$report/report.md" "$report/summary.txt"
done
echo "The report is $report/report.md"
exit $status
