package model

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/selfcheck"
)

type kernelCheck struct {
	kernels device.Kernels
	heads   selfcheck.Heads
	use     selfcheck.Use
}

// needsSelfCheck reports the kernels that the tests cannot reach on most machines, so that each start checks them.
func needsSelfCheck(k device.Kernels, dtype dtypes.DType) bool {
	return k.CuDNN || k.CPU == cpu.AMX && dtype == dtypes.BFloat16
}

// checkKernels compares the kernels with their portable versions, once.
func (d *Device) checkKernels(k device.Kernels, heads selfcheck.Heads, use selfcheck.Use) error {
	key := kernelCheck{k, heads, use}
	if _, hasPassed := d.checked.Load(key); hasPassed {
		return nil
	}
	defer progress.Wait("Checking the kernels").End()
	err := selfcheck.Compare(d.group[0], k, heads, use)
	switch {
	case err == nil:
		d.checked.Store(key, true)
		return nil
	case k.CuDNN:
		return fmt.Errorf("cuDNN's attention failed its self-check on the %s: %w. To run without it, set engine.attention=portable",
			d.Name(), err)
	}
	return fmt.Errorf("the %s kernels failed their self-check on this CPU: %w. To use plain XLA, set engine.kernels=portable", k.CPU, err)
}
