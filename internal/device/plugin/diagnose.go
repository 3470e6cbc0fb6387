package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// Check is one finding about this machine. Fix is empty when nothing is wrong.
type Check struct {
	Name, Found, Fix string
}

// Diagnose reports on the driver, the plugins and their libraries. It downloads nothing.
func Diagnose() []Check {
	ctx := context.Background()
	card, err := findGPU()
	if errors.Is(err, errNoGPU) {
		return []Check{diagnoseCPU(ctx), {Name: "GPU", Found: err.Error()}}
	}
	if err != nil {
		return []Check{diagnoseCPU(ctx), check("GPU", "", err)}
	}
	fraction, err := card.memoryFraction()
	memory := fmt.Sprintf("%.0f of %.0f MiB free; Forage would take %.0f%% of the card", card.freeMiB, card.totalMiB, 100*fraction)
	return append([]Check{
		diagnoseCPU(ctx),
		{Name: "GPU", Found: fmt.Sprintf("%s, compute capability %.1f", card.name, card.capability)},
		check("GPU memory", memory, err),
		check("driver", fmt.Sprintf("%s, for CUDA %d", card.driver, card.cudaMajor()), loadSystemLibrary(driverLibrary)),
		check("zlib", zlib.name, loadSystemLibrary(zlib)),
	}, diagnoseCUDA(ctx, card.cudaMajor())...)
}

func diagnoseCPU(ctx context.Context) Check {
	const name = "CPU plugin"
	b, err := pinned(string(CPU))
	if err != nil {
		return check(name, "", err)
	}
	root, err := b.find(ctx)
	if err != nil {
		return b.absent(name, err)
	}
	return b.tryLoading(name, root)
}

func diagnoseCUDA(ctx context.Context, major int) []Check {
	const name = "CUDA plugin"
	b, root, err := findCUDA(ctx, major)
	if err != nil {
		return []Check{b.absent(name, err)}
	}
	toolkit, err := b.toolkit(root)
	if err == nil { // As for a run, since XLA may read these settings only as it loads.
		err = setCUDAEnvironment(toolkit)
	}
	compiler := check("ptxas and libdevice", toolkit, err)
	libraries := check("CUDA libraries", filepath.Join(root, "nvidia"), b.loadLibraries(root))
	return []Check{b.tryLoading(name, root), libraries, compiler}
}

func (b bundle) tryLoading(name, root string) Check {
	path := filepath.Join(root, b.Plugin)
	if _, err := loadAPI(path); err != nil {
		return Check{name, err.Error(), "install any system library named here, or " + b.repair(root)}
	}
	return Check{Name: name, Found: path}
}

// absent reports a plugin that was not found, which is fine if it can be fetched.
func (b bundle) absent(name string, err error) Check {
	if !errors.Is(err, errNotFetched) {
		return check(name, "", err)
	}
	var size int64
	for _, w := range b.Wheels {
		size += w.Size
	}
	return Check{Name: name, Found: fmt.Sprintf("%v; its first use fetches %s", err, humanize.Bytes(uint64(size)))}
}

func check(name, found string, err error) Check {
	if p, ok := errors.AsType[problem](err); ok {
		return Check{name, p.found, p.fix}
	}
	if err != nil {
		return Check{name, err.Error(), "see docs/devices.md"}
	}
	return Check{Name: name, Found: found}
}
