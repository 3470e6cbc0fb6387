package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// devices are some or all of a machine's.
type devices struct {
	device *model.Device // nil for cards that are only planned for
	pool   model.Pool    // what the models in use leave of their memory
}

// openDevices returns the policy's devices. The first call decides whether they are deterministic.
func (m *Machine) openDevices(ctx context.Context, deterministic bool) (*devices, error) {
	if m.main != nil {
		return m.main, nil
	}
	device, err := m.openDevice(ctx, deterministic)
	if err != nil {
		return nil, err
	}
	pool, err := device.Pool()
	if err != nil {
		return nil, err
	}
	m.main = &devices{device, pool}
	return m.main, nil
}

func (m *Machine) openDevice(ctx context.Context, deterministic bool) (*model.Device, error) {
	if m.options.Opened != nil {
		return m.options.Opened, nil
	}
	return model.OpenDevice(ctx, model.DeviceOptions{
		Kind: string(m.kind), Count: m.count, Deterministic: deterministic, ProgramCache: m.programCache(), Progress: m.options.Log,
	})
}

// programCache returns the folder of compiled programs, or nothing if they are not to be kept.
func (m *Machine) programCache() string {
	dir := os.Getenv("FORAGE_PROGRAM_CACHE")
	if dir == "off" || m.options.NoProgramCache {
		return ""
	}
	if dir != "" {
		return dir
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		m.note("Compiled programs are not kept, since FORAGE_PROGRAM_CACHE is not set and %v", err)
		return ""
	}
	return filepath.Join(cache, "forage", "programs")
}

// Test opens the devices, and has each compile and run a small program.
func (m *Machine) Test(ctx context.Context) error {
	d, err := m.openDevices(ctx, false)
	if err != nil {
		return err
	}
	if d.device == nil {
		return errOnlyPlans
	}
	if err := d.device.Test(); err != nil {
		return fmt.Errorf("%s starts, but cannot compute: %w", m, err)
	}
	return nil
}

var errOnlyPlans = errors.New("a machine with a Card has no device, and can only plan")

// splitDevices takes the last chat.devices of the devices from the policy, for a second model.
func (m *Machine) splitDevices(ctx context.Context, settings recipe.Settings) error {
	count := settings.Chat.Devices
	all, err := m.openDevices(ctx, settings.Deterministic)
	if err != nil || count == 0 || m.second != nil {
		return err
	}
	if count >= all.pool.Devices {
		return usage.Errorf("chat.devices is %d, which leaves none of %d for the policy: lower it, or raise --devices",
			count, all.pool.Devices)
	}
	m.main, m.second = all.split(all.pool.Devices - count)
	m.onClose(func() { m.main, m.second = all, nil })
	return nil
}

func (d *devices) split(first int) (*devices, *devices) {
	var head, tail *model.Device
	if d.device != nil {
		head, tail = d.device.Split(first)
	}
	part := func(device *model.Device, count int) *devices {
		pool := d.pool
		pool.Devices = count
		return &devices{device, pool}
	}
	return part(head, first), part(tail, d.pool.Devices-first)
}

// shareDevices is splitDevices outside training, where either model may be on a server.
func (m *Machine) shareDevices(ctx context.Context, settings recipe.Settings) error {
	if settings.Chat.URL != "" || len(settings.Sampler.URLs) > 0 {
		return nil
	}
	return m.splitDevices(ctx, settings)
}

// secondDevices returns those that a second model goes on, once the devices are open.
func (m *Machine) secondDevices() *devices { return cmp.Or(m.second, m.main) }

// load takes its options from a plan.
func (m *Machine) load(on *devices, checkpoint *model.Checkpoint, o model.Options) (*model.Model, error) {
	if on.device == nil {
		return nil, errOnlyPlans
	}
	loaded, err := model.Load(on.device, checkpoint, o)
	if err != nil {
		return nil, err
	}
	m.onClose(loaded.Close)
	return loaded, nil
}

// loadUntrained fits a model that is only sampled or scored into what the other models leave.
func (m *Machine) loadUntrained(on *devices, checkpoint *model.Checkpoint, tenant model.Tenant) (*model.Model, error) {
	plan, err := model.Fit(on.pool, tenant, nil)
	if err != nil {
		return nil, err
	}
	held := plan.Peak().Weights + plan.Peak().Cache
	on.pool.Bytes -= held
	m.onClose(func() { on.pool.Bytes += held })
	return m.load(on, checkpoint, plan.Options)
}
