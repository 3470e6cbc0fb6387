// Package local turns settings into the models, searchers and hooks of this machine, for training with package run
// and for all else that the forage command does with a model.
package local

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
)

// Options say which devices a Machine uses, and where it reports. The zero value takes every visible GPU or else the CPU, silently.
type Options struct {
	Device  string // auto, cpu or cuda
	Devices int    // how many GPUs, or virtual devices of a CPU; 0 is every visible GPU
	// Card names a GPU that need not be present, such as "h100". Such a machine can only plan.
	Card string
	// Opened, if set, is used in place of opening a device.
	Opened *model.Device
	// NoProgramCache compiles every program anew, and keeps none on disk.
	NoProgramCache bool

	// Log takes notes on what is being done, downloads' progress, and what hooks write to their standard error.
	Log io.Writer
	// Progress, if set, is told of a long piece of work. Then done is called after each item, from any goroutine,
	// and end once the work is over, however far it came.
	Progress func(title string, items int) (done, end func())
	// Version is the release of Forage that a run's manifest names, where the program's build information does not say.
	Version string
}

// A Machine holds the devices, and all that has been opened through it. It is not safe for concurrent use.
// The first settings that need the devices decide for good whether they are deterministic.
type Machine struct {
	options Options
	kind    plugin.Kind
	count   int

	main     *devices      // opened when first needed, so that bad input is refused at once
	second   *devices      // those that a second model has to itself, if any
	reserved []reservation // for searching, of which the first is for training
	cleanups []func()
	pipes    map[string]string // the file that keeps what each gave

	hookFault error // found as a hook was closed
}

// New chooses the devices, and opens none yet.
func New(o Options) (*Machine, error) {
	if o.Log == nil {
		o.Log = io.Discard
	}
	if o.Progress == nil {
		o.Progress = func(string, int) (done, end func()) { return func() {}, func() {} }
	}
	if o.Card != "" {
		pool, err := model.CardPool(o.Card)
		if err != nil {
			return nil, usage.Mark(err)
		}
		pool.Devices = max(o.Devices, 1)
		return &Machine{options: o, kind: plugin.CUDA, count: pool.Devices, main: &devices{pool: pool}}, nil
	}
	kind, err := plugin.Choose(cmp.Or(o.Device, "auto"))
	if err != nil {
		return nil, err
	}
	count, err := kind.Count(o.Devices)
	if err != nil {
		return nil, err
	}
	return &Machine{options: o, kind: kind, count: count}, nil
}

// IsGPU reports whether settings get a GPU's defaults.
func (m *Machine) IsGPU() bool { return m.kind == plugin.CUDA }

// String names the devices.
func (m *Machine) String() string {
	switch {
	case m.options.Card != "":
		return fmt.Sprint(m.count, " × ", m.options.Card)
	case m.count <= 1:
		return m.kind.Describe()
	case m.IsGPU():
		return fmt.Sprint(m.count, " × ", m.kind.Describe())
	}
	return fmt.Sprintf("%s, as %d virtual devices", m.kind.Describe(), m.count)
}

// Scope returns a function that closes all that has been opened between the two calls, the latest first.
func (m *Machine) Scope() (end func()) {
	kept := len(m.cleanups)
	return func() { m.closeAllBut(kept) }
}

// Close closes all the models, indexes and hooks that have been opened.
func (m *Machine) Close() {
	m.closeAllBut(0)
	for _, saved := range m.pipes {
		_ = os.Remove(saved)
	}
	m.pipes = nil
}

// Err reports, after Close, that a hook's replies were out of step with its requests, so that the results cannot be trusted.
func (m *Machine) Err() error { return m.hookFault }

func (m *Machine) closeAllBut(kept int) {
	for len(m.cleanups) > kept {
		last := len(m.cleanups) - 1
		m.cleanups[last]()
		m.cleanups = m.cleanups[:last]
	}
}

func (m *Machine) onClose(cleanup func()) { m.cleanups = append(m.cleanups, cleanup) }

func (m *Machine) note(format string, args ...any) {
	_, _ = fmt.Fprintf(m.options.Log, format+"\n", args...)
}
