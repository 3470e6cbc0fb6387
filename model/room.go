package model

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/transformer"
)

// makeRoom clears the device for an update of these weights: every idle cache is given back and,
// if the options say so, all other weights are offloaded. The caller holds m to itself.
func (m *Model) makeRoom(trained transformer.Copies) {
	m.eachIdleTenant(func(tenant *Model) {
		m.device.group.Each(func(rank int) {
			tenant.engines[rank].Release()
			if m.options.ParkIdle {
				needed := trained[rank].Buffers()
				idle := slices.DeleteFunc(tenant.tensors(rank), func(b *device.Buffer) bool { return slices.Contains(needed, b) })
				m.device.group[rank].Offload(idle...)
			}
		})
	})
}

// withoutCaches gives every idle cache back while it compiles, since XLA's tuner, if it is on, takes buffers from the same pool.
func (m *Model) withoutCaches(compile func()) {
	restore := map[*engine.Engine]func(){}
	m.eachIdleTenant(func(tenant *Model) {
		for _, e := range tenant.engines {
			restore[e] = e.SetAside()
		}
	})
	compile()
	m.eachIdleTenant(func(tenant *Model) {
		for _, e := range tenant.engines {
			if allocate := restore[e]; allocate != nil {
				allocate()
			}
		}
	})
}

// eachIdleTenant visits m, which the caller holds to itself, and the device's other models.
func (m *Model) eachIdleTenant(visit func(*Model)) {
	visit(m)
	for key := range m.device.tenants.Range {
		if other := key.(*Model); other != m {
			other.ifIdle(visit)
		}
	}
}

// ifIdle passes over a model that is in use, since waiting for it could deadlock, and one that is closed.
func (m *Model) ifIdle(visit func(*Model)) {
	if !m.weightsInUse.TryLock() {
		return
	}
	defer m.weightsInUse.Unlock()
	if m.engines != nil {
		visit(m)
	}
}

// tensors returns the buffers of all the model's weights on one device. One that they share is repeated.
func (m *Model) tensors(rank int) (buffers []*device.Buffer) {
	for _, copies := range []transformer.Copies{m.policy, m.reference, m.critic} {
		if rank < len(copies) {
			buffers = append(buffers, copies[rank].Buffers()...)
		}
	}
	return buffers
}
