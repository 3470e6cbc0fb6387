package model

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/selfcheck"
)

// A Device is a CPU, a GPU or several GPUs on which models can be loaded. Each of several holds all of a model's
// weights, and a share of its gradients and its optimiser.
type Device struct {
	group         device.Group
	deterministic bool
	tenants       sync.Map // each *Model that is loaded
	checked       sync.Map // each kernelCheck that has passed
	rates         sync.Map // that have been measured, by the type and the kernels
}

// DeviceOptions chooses a device.
type DeviceOptions struct {
	Kind  string // auto (the default), cpu or cuda
	Count int    // of GPUs, or of up to 4 virtual devices on a CPU; 1 by default
	// Deterministic makes results repeatable to the last bit, at a cost in speed, for requests
	// that are made one at a time or under rollout.Each.
	Deterministic bool
	// ProgramCache is a folder in which compiled programs are kept for later processes. If it is empty, none are kept.
	ProgramCache string
	Progress     io.Writer // where a download is reported; may be nil
}

// OpenDevice loads the device's PJRT plugin, fetching it on first use.
// A GPU that is present but unusable is an error.
func OpenDevice(ctx context.Context, o DeviceOptions) (*Device, error) {
	kind, err := plugin.Choose(cmp.Or(o.Kind, "auto"))
	if err != nil {
		return nil, err
	}
	count, err := kind.Count(max(o.Count, 1))
	if err != nil {
		return nil, err
	}
	options := device.Options{Count: count, Deterministic: o.Deterministic, Cache: o.ProgramCache, Progress: o.Progress}
	opened, err := device.OpenGroup(ctx, kind, options)
	if err != nil {
		return nil, err
	}
	return &Device{group: opened, deterministic: o.Deterministic}, nil
}

// Name describes the device, or one of several, for people.
func (d *Device) Name() string { return d.group[0].Name }

// Count returns how many devices there are.
func (d *Device) Count() int { return len(d.group) }

// Split parts the devices into the first few and the rest. Neither may be empty, and only d is to be closed.
func (d *Device) Split(first int) (*Device, *Device) {
	return &Device{group: d.group[:first], deterministic: d.deterministic}, &Device{group: d.group[first:], deterministic: d.deterministic}
}

// IsGPU tells a GPU from a CPU.
func (d *Device) IsGPU() bool { return d.group[0].Kind == plugin.CUDA }

// PeakBytes returns the most that one device's buffers have held. A running program's scratch is not counted.
func (d *Device) PeakBytes() (peak int64) {
	for _, one := range d.group {
		peak = max(peak, one.Usage().PeakBytes)
	}
	return peak
}

// Close releases the device. Its models must be closed first.
func (d *Device) Close() { d.group[0].Close() }

// Test compiles and runs a small product on each device, and sums them, which finds a missing compiler or library and
// GPUs that cannot reach each other. It also checks cuDNN's attention, or a CPU's tuned kernels, against the portable ones.
func (d *Device) Test() (err error) {
	defer device.Catch(&err)
	const size = 64
	var halves []*device.Buffer
	for _, one := range d.group {
		halves = append(halves, device.Upload(one, slices.Repeat([]float32{0.5}, size*size), size, size).Once())
	}
	team := d.group.Team(device.Kernels{})
	call := team.Call("test")
	x := call.Read(halves...)
	sums := call.Run(func(*graph.Graph) []*graph.Node {
		return []*graph.Node{team.AllGather(team.ReduceScatter(graph.Reshape(kernels.Linear(x.Node, x.Node), -1)))}
	})
	defer device.Free(sums...)
	for _, sum := range sums {
		if got, want := device.Download[float32](sum)[size*size-1], float32(d.Count()*size/4); got != want {
			return fmt.Errorf("the device failed its self-test: a matrix product that should be %g came out as %g", want, got)
		}
	}
	set, err := chooseKernels("auto", d.IsGPU())
	if err != nil {
		return err
	}
	heads := selfcheck.Heads{Count: 16, KVCount: 2, Dim: 128}
	return d.checkKernels(device.Kernels{CPU: set, CuDNN: d.IsGPU()}, heads, selfcheck.ForLanguage)
}
