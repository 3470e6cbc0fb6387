package plugin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// gpu is a card as nvidia-smi describes it.
type gpu struct {
	index, uuid, name, driver string
	capability                float64
	totalMiB, freeMiB         float64
}

// The oldest drivers that run each CUDA release, and the oldest cards with
// bfloat16 and cuDNN's flash attention.
const (
	cuda12Driver  = 525
	cuda13Driver  = 580
	minCapability = 8.0
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// errNoGPU means that there is nothing to mend: the machine has no GPU, or was told to show none.
var errNoGPU = errors.New("no NVIDIA GPU")

// deviceFiles is a variable so that tests can run on a machine with a GPU.
var deviceFiles = "/dev/nvidia[0-9]*"

// findGPU returns the first visible card, if Forage can run on it.
func findGPU() (gpu, error) {
	cards, err := visibleGPUs()
	if err != nil {
		return gpu{}, err
	}
	return cards[0], cards[0].check()
}

func visibleGPUs() (chosen []gpu, err error) {
	visible, restricted := os.LookupEnv(visibleVariable)
	var names []string
	for name := range strings.SplitSeq(visible, ",") {
		name = strings.TrimSpace(name)
		if name == "" || name == "NoDevFiles" || strings.HasPrefix(name, "-") {
			break // as CUDA does
		}
		names = append(names, name)
	}
	if restricted && names == nil {
		return nil, fmt.Errorf("%w is visible, since %s is %q", errNoGPU, visibleVariable, visible)
	}
	cards, err := listGPUs()
	if err != nil || !restricted {
		return cards, err
	}
	for _, name := range names {
		i := slices.IndexFunc(cards, func(g gpu) bool { return g.index == name || strings.HasPrefix(g.uuid, name) })
		if i < 0 || slices.Contains(chosen, cards[i]) {
			return nil, problem{
				fmt.Sprintf("%s is %q, but %q is repeated or is not a whole GPU of this machine", visibleVariable, visible, name),
				"set it to GPUs' indexes or UUIDs from `nvidia-smi -L`, or pass --device cpu",
			}
		}
		chosen = append(chosen, cards[i])
	}
	return chosen, nil
}

// findGPUs returns the first visible cards, which must be alike, since they run the same machine code.
func findGPUs(count int) ([]gpu, error) {
	cards, err := visibleGPUs()
	if err != nil {
		return nil, err
	}
	if count > len(cards) {
		return nil, problem{
			fmt.Sprintf("%d GPUs were asked for, and only %d can be seen", count, len(cards)),
			"lower --devices, or show more with " + visibleVariable,
		}
	}
	for _, card := range cards[:count] {
		if card.name != cards[0].name {
			return nil, problem{
				fmt.Sprintf("the GPUs differ: %s and %s", cards[0].name, card.name),
				"choose some of one kind with " + visibleVariable + ", or pass --devices 1",
			}
		}
	}
	return cards[:count], cards[0].check()
}

func listGPUs() ([]gpu, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	smi := exec.CommandContext(ctx, "nvidia-smi", "--format=csv,noheader,nounits",
		"--query-gpu=index,uuid,name,driver_version,compute_cap,memory.total,memory.free")
	output, err := smi.Output()
	if err != nil {
		return nil, explainSMI(err, strings.TrimSpace(string(output)))
	}
	var cards []gpu
	for line := range strings.Lines(strings.TrimSpace(string(output))) {
		card, err := parseGPU(strings.TrimSpace(line))
		if err != nil {
			return nil, problem{
				fmt.Sprintf("cannot read nvidia-smi's answer %q", strings.TrimSpace(line)),
				"use a whole GPU whose memory nvidia-smi reports, or pass --device cpu",
			}
		}
		cards = append(cards, card)
	}
	if len(cards) == 0 {
		return nil, fmt.Errorf("%w was found", errNoGPU)
	}
	return cards, nil
}

// explainSMI tells a machine without a GPU from one whose driver is broken.
func explainSMI(err error, output string) error {
	files, _ := filepath.Glob(deviceFiles) // The pattern is well formed.
	missing := errors.Is(err, exec.ErrNotFound)
	switch {
	case len(files) == 0 && (missing || strings.Contains(output, "No devices were found")):
		return fmt.Errorf("%w was found", errNoGPU)
	case missing:
		return problem{
			files[0] + " exists, but nvidia-smi is not on the PATH",
			"install the driver's utilities (in Docker, run with --gpus all), or pass --device cpu",
		}
	}
	if output == "" {
		output = err.Error()
	}
	reason, _, _ := strings.Cut(output, "\n")
	return problem{
		"nvidia-smi failed: " + reason,
		fmt.Sprintf("install NVIDIA driver %d or newer and reboot, or pass --device cpu", cuda12Driver),
	}
}

func parseGPU(line string) (gpu, error) {
	fields := strings.Split(line, ", ")
	if len(fields) != 7 {
		return gpu{}, errors.New("not seven fields")
	}
	g := gpu{index: fields[0], uuid: fields[1], name: fields[2], driver: fields[3]}
	_, err := fmt.Sscan(strings.Join(fields[4:], " "), &g.capability, &g.totalMiB, &g.freeMiB)
	return g, err
}

func (g gpu) check() error {
	if g.driverBranch() < cuda12Driver {
		return problem{
			fmt.Sprintf("the %s has driver %s, which is too old for CUDA 12", g.name, g.driver),
			fmt.Sprintf("install NVIDIA driver %d or newer, or pass --device cpu", cuda12Driver),
		}
	}
	if g.capability < minCapability {
		return problem{
			fmt.Sprintf("the %s has compute capability %.1f, so no bfloat16 attention", g.name, g.capability),
			fmt.Sprintf("use a GPU of capability %.1f (Ampere) or newer, or pass --device cpu", minCapability),
		}
	}
	return nil
}

func (g gpu) driverBranch() int {
	major, _, _ := strings.Cut(g.driver, ".")
	branch, _ := strconv.Atoi(major) // An unreadable version counts as too old.
	return branch
}

// cudaMajor is the newest CUDA release that the driver runs.
func (g gpu) cudaMajor() int {
	if g.driverBranch() >= cuda13Driver {
		return 13
	}
	return 12
}

// reserveMiB is left outside XLA's pool for the CUDA context, the libraries' kernels and their handles.
const reserveMiB = 2560

// memoryFraction is the share of the card for XLA's pool, which would otherwise take 75% whatever is free.
func (g gpu) memoryFraction() (float64, error) {
	pool := g.freeMiB - reserveMiB
	if pool < 1024 {
		return 0, problem{
			fmt.Sprintf("GPU %s, the %s, has only %.0f of %.0f MiB free", g.index, g.name, g.freeMiB, g.totalMiB),
			"stop what else is using it, choose another with " + visibleVariable + ", or pass --device cpu",
		}
	}
	return math.Floor(100*min(pool/g.totalMiB, 0.95)) / 100, nil
}

// poolBytes is an estimate. XLA takes its fraction of CUDA's total, which nvidia-smi does not give, and which is no less than what is free.
func (g gpu) poolBytes(fraction float64) int64 { return int64(fraction * g.freeMiB * (1 << 20)) }

// IdlePoolBytes returns the pool of a card that nothing else is using, from its memory by nvidia-smi and by CUDA.
// The difference is the driver's.
func IdlePoolBytes(totalMiB, cudaMiB float64) int64 {
	idle := gpu{totalMiB: totalMiB, freeMiB: cudaMiB}
	fraction, _ := idle.memoryFraction() // 0 for a card that is too small
	return idle.poolBytes(fraction)
}
