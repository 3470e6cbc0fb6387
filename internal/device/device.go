// Package device runs GoMLX graphs on a PJRT plugin and owns what lives there.
//
// A program is only queued when it is run, and the host goes on. It waits when it downloads a result or calls Wait,
// and only then hears of a program that failed.
//
// Like GoMLX, the package reports a failure by panicking with an error, which keeps numerical
// code readable. An exported function of a package above it defers Catch.
package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/pjrt"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/progress"
)

// A Device is one CPU or GPU. It is safe for concurrent use.
type Device struct {
	Kind      plugin.Kind
	Name      string
	PoolBytes int64 // of a GPU

	*client
	number compute.DeviceNum
	record func(Launch) // set if the device is only described

	launching                                  sync.Mutex
	compiled, waits, buffers, bytes, peakBytes atomic.Int64
}

// A client is what the devices of one plugin share.
type client struct {
	plugin  plugin.Kind
	backend *xla.Backend
	builder *xla.Backend // that graphs are built for, which is the backend except under a stand-in
	standIn *StandIn

	store       *store           // nil if nothing is kept on disk
	executables sync.Map         // by the hash of its text, a function that compiles a program once
	screen      *progress.Screen // nil if the device is only described
	profile     *Profile
}

// Options says how devices are opened. XLA reads its flags once, so only a process's first devices decide those.
type Options struct {
	Count         int  // 1 by default
	Deterministic bool // XLA avoids GPU kernels whose order of summation varies
	// Cache is a folder in which compiled programs and XLA's tuning are kept between processes, or empty for none.
	Cache    string
	Progress io.Writer // for downloads, compiling and warnings; may be nil
}

// Open is OpenGroup for one device with the default options.
func Open(ctx context.Context, kind plugin.Kind) (*Device, error) {
	g, err := OpenGroup(ctx, kind, Options{})
	if err != nil {
		return nil, err
	}
	return g[0], nil
}

// OpenGroup loads the plugin for kind, fetching it on first use.
func OpenGroup(ctx context.Context, kind plugin.Kind, o Options) (g Group, err error) {
	defer progress.Wait("Opening the device").End()
	count, log := max(o.Count, 1), cmp.Or(o.Progress, io.Discard)
	if kind == plugin.CPU {
		retainFreedMemory()
	}
	if err := addFlags(kind, o.Deterministic); err != nil {
		return nil, err
	}
	found, err := plugin.Prepare(ctx, kind, count, log)
	if err != nil {
		return nil, err
	}
	stored, err := openStore(o.Cache, kind, found.Identity, log)
	if err != nil {
		return nil, err
	}
	xla.EnableAutoInstall(false)
	backend, err := xla.NewWithOptions(found.Config+",tf32=false", nil)
	if err != nil {
		return nil, fmt.Errorf("cannot start the %s plugin %s (forage doctor may say why): %w", kind, found.Path, err)
	}
	if platform := platformOf(backend); platform != string(kind) {
		backend.Finalize()
		return nil, fmt.Errorf("%s is a plugin for %s, not for %s", found.Path, platform, kind)
	}
	if backend.NumDevices() < count {
		defer backend.Finalize()
		return nil, fmt.Errorf("%d devices were asked for, and the %s plugin offers only %d: lower --devices",
			count, kind, backend.NumDevices())
	}
	setPlatform(backend, kind)
	instruments := instrumentsOf(ctx)
	shared := &client{plugin: kind, backend: backend, builder: backend, store: stored, profile: instruments.Profile}
	shared.screen = progress.LinesOn(log)
	for i := range count {
		g = append(g, &Device{Kind: kind, Name: found.Name, PoolBytes: found.PoolBytes, client: shared, number: compute.DeviceNum(i)})
	}
	if kind == plugin.CUDA {
		g.readPools(log)
	} else if instruments.StandIn != nil {
		g.poseAsGPUs(instruments.StandIn)
	}
	if instruments.Opened != nil {
		instruments.Opened(g)
	}
	return g, nil
}

// readPools replaces the estimate of each GPU's pool by the smallest that XLA has really taken.
func (g Group) readPools(log io.Writer) {
	var limits []int64
	for _, d := range g {
		pool, err := d.Pool()
		if err != nil {
			fmt.Fprintf(log, "Cannot read the size of XLA's GPU memory pool, so the memory plan uses an estimate: %v\n", err)
			return
		}
		limits = append(limits, pool.LimitBytes)
	}
	for _, d := range g {
		d.PoolBytes = slices.Min(limits)
	}
}

// Pool asks XLA's allocator for its figures. The CPU plugin has none.
func (d *Device) Pool() (plugin.Pool, error) { return d.plugin.Pool(d.handle()) }

func addFlags(kind plugin.Kind, isDeterministic bool) error {
	if kind == plugin.CPU {
		// YNNPACK's sums and maxima run three times as fast as XLA's own, and need no compiling.
		return addFlag("xla_cpu_experimental_ynn_fusion_type", "reduce")
	}
	if isDeterministic {
		if err := addFlag("xla_gpu_deterministic_ops", "true"); err != nil {
			return err
		}
	}
	return AddGPUFlags()
}

// AddGPUFlags sets those of XLA's flags that all programs for a GPU are compiled with.
func AddGPUFlags() error {
	return errors.Join(
		// cuBLAS chooses its own kernels. Tuning Triton's would take minutes at a first start.
		addFlag("xla_gpu_enable_triton_gemm", "false"),
		addFlag("xla_gpu_autotune_level", "0"),
		// To merge products of one input, decoding would hold a joined copy of every layer's weights.
		addFlag("xla_gpu_dot_merger_threshold_mb", "0"),
		// A layer's program meets every layer's addresses in turn. With XLA's 16 entries, each call would be captured anew.
		addFlag("xla_cmd_buffer_trace_cache_size", "128"),
	)
}

// addFlag sets one of XLA's flags, unless the user has.
func addFlag(name, value string) error {
	flags := os.Getenv("XLA_FLAGS")
	if strings.Contains(flags, "--"+name) {
		return nil
	}
	return os.Setenv("XLA_FLAGS", fmt.Sprintf("--%s=%s %s", name, value, flags))
}

// A Launch is a program that a described device was asked to run.
type Launch struct {
	Name         string
	StableHLO    []byte // as it would be given to the compiler
	Arguments    []shapes.Shape
	InPlaceBytes int64 // of the arguments that it updates
	LiveBytes    int64 // of all the device's buffers, its results among them
	Devices      int   // that run it together
	IsRehearsal  bool
}

// Describe returns GPUs that are not there. Their buffers are only shapes and read as zeros,
// and nothing is compiled or run: the first one's programs are handed to record.
func Describe(count int, record func(Launch)) (g Group) {
	absent := absentBackend(count)
	shared := &client{plugin: plugin.CUDA, backend: absent, builder: absent}
	for i := range count {
		g = append(g, &Device{Kind: plugin.CUDA, Name: "described GPU", client: shared, number: compute.DeviceNum(i), record: record})
		record = func(Launch) {}
	}
	return g
}

// Close releases the plugin's client, and so every device that was opened with d. Every buffer must be freed first.
func (d *Device) Close() {
	for _, compile := range d.executables.Range {
		if executable, err := compile.(compilation)(); err == nil {
			executable.Finalize()
		}
	}
	d.backend.Finalize()
}

// Usage counts what a device has done and what it holds.
type Usage struct {
	Compiled, Buffers int64
	Waits             int64 // times that the host has waited for a result, or for a large upload
	Bytes, PeakBytes  int64 // of buffers; a running program's scratch is not counted
}

// Usage returns the current counts.
func (d *Device) Usage() Usage {
	return Usage{d.compiled.Load(), d.buffers.Load(), d.waits.Load(), d.bytes.Load(), d.peakBytes.Load()}
}

// BuffersAlive is go-xla's own count of the buffers on all devices.
func BuffersAlive() int64 { return pjrt.BuffersAlive() }

// Catch, when deferred, turns this package's and GoMLX's panics into *err.
func Catch(err *error) {
	recovered := recover()
	if recovered == nil {
		return
	}
	failure, isError := recovered.(error)
	if _, isBug := errors.AsType[runtime.Error](failure); !isError || isBug {
		panic(recovered)
	}
	*err = failure
}

// Check panics with err, for Catch, unless it is nil.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	Check(err)
	return value
}
