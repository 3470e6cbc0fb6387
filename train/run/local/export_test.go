package local

import (
	"context"

	"github.com/forage/forage/model"
)

// Devices opens the devices, and returns the policy's and any that a second model has to itself.
func (m *Machine) Devices(ctx context.Context) (policy, second *model.Device, err error) {
	on, err := m.openDevices(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	if m.second != nil {
		second = m.second.device
	}
	return on.device, second, nil
}
