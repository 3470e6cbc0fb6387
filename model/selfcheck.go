package model

import (
	"fmt"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/selfcheck"
)

type kernelCheck struct {
	kernels device.Kernels
	heads   selfcheck.Heads
}

// checkKernels compares the kernels with their portable versions, once.
func (d *Device) checkKernels(k device.Kernels, heads selfcheck.Heads) error {
	key := kernelCheck{k, heads}
	if _, hasPassed := d.checked.Load(key); hasPassed {
		return nil
	}
	err := selfcheck.Compare(d.group[0], k, heads)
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
