// Package plugin finds or fetches a PJRT plugin and loads it into the process.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dustin/go-humanize/english"
)

// Kind is a kind of device.
type Kind string

// The kinds of device that Forage runs on.
const (
	CPU  Kind = "cpu"
	CUDA Kind = "cuda"
)

// Plugin is a loaded plugin.
type Plugin struct {
	Path   string // the shared library
	Config string // for xla.NewWithOptions, in place of Path; more options can follow a comma
	Name   string // the device, for people
	// Identity differs between plugins or devices whose compiled programs may differ.
	Identity string

	PoolBytes int64 // that XLA will take of a GPU, at the least
}

// logLevelVariable silences XLA's log below a level: 2 keeps errors, 3 only fatal ones.
const logLevelVariable = "TF_CPP_MIN_LOG_LEVEL"

// Choose resolves auto, cpu or cuda. A GPU that is present but unusable is an error.
func Choose(request string) (Kind, error) {
	switch request {
	case "cpu":
		return CPU, nil
	case "auto", "cuda":
		_, err := findGPU()
		if request == "auto" && errors.Is(err, errNoGPU) {
			return CPU, nil
		}
		if err != nil {
			return "", err
		}
		return CUDA, nil
	}
	return "", unknownDevice(request)
}

// cpuDevices is how many virtual devices the CPU plugin offers. They share the cores.
const cpuDevices = 4

// Count checks that so many devices can be used together. For 0 it returns how many GPUs are visible, or 1 for a CPU.
func (k Kind) Count(wanted int) (int, error) {
	if k == CPU {
		if wanted > cpuDevices {
			return 0, fmt.Errorf("%d devices were asked for, and a CPU offers only %d virtual ones: lower --devices", wanted, cpuDevices)
		}
		return max(wanted, 1), nil
	}
	cards, err := visibleGPUs()
	if err != nil {
		return 0, err
	}
	cards, err = findGPUs(cmp.Or(wanted, len(cards)))
	return len(cards), err
}

// Prepare loads the plugin for some devices of a kind, downloading it if need be.
func Prepare(ctx context.Context, kind Kind, count int, progress io.Writer) (Plugin, error) {
	switch kind {
	case CPU:
		return prepareCPU(ctx, progress)
	case CUDA:
		return prepareCUDA(ctx, count, progress)
	}
	return Plugin{}, unknownDevice(string(kind))
}

func prepareCPU(ctx context.Context, progress io.Writer) (Plugin, error) {
	b, err := pinned(string(CPU))
	if err != nil {
		return Plugin{}, err
	}
	root, err := b.find(ctx)
	if errors.Is(err, errNotFetched) {
		root, err = b.fetch(ctx, progress)
	}
	if err != nil {
		return Plugin{}, err
	}
	// On the CPU, XLA logs even a slow compilation as an error.
	if os.Getenv(logLevelVariable) == "" {
		if err := os.Setenv(logLevelVariable, "3"); err != nil {
			return Plugin{}, err
		}
	}
	path := filepath.Join(root, b.Plugin)
	config, err := register(CPU, path)
	if err != nil {
		return Plugin{}, err
	}
	// XLA compiles for the processor's instructions, and cuts loops into a part for each core.
	processor := cpuInfo("model name", "flags", "CPU part", "Features")
	hardware := fmt.Sprint(processor, runtime.NumCPU(), os.Getenv("NPROC"), os.Getenv("PJRT_NPROC"))
	return Plugin{Path: path, Config: config, Name: CPU.Describe(), Identity: identify(hardware, path)}, nil
}

// Describe names the device for people.
func (k Kind) Describe() string {
	if k == CPU {
		return "CPU, " + english.Plural(runtime.GOMAXPROCS(0), "core", "")
	}
	if card, err := findGPU(); err == nil {
		return card.name
	}
	return "GPU"
}

func unknownDevice(name string) error {
	return fmt.Errorf("unknown device %q: use auto, cpu or cuda", name)
}
