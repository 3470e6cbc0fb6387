package local

import (
	"context"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
)

// A finding is one of model.Finder's methods.
type finding[T any] = func(model.Finder, context.Context, string) (T, error)

// findModel takes a run's name too. base, unless it is empty, says where the base of an adapter has gone.
func findModel[T any](ctx context.Context, m *Machine, name, base string, find finding[T]) (found T, err error) {
	if name, err = rundir.ResolveModel(name); err != nil {
		return found, err
	}
	if base != "" { // which would otherwise name the working folder, and that may be a run
		if !isAdapter(name) {
			return found, usage.Errorf("--base names the base model of a LoRA adapter, and %s is no adapter: leave it out", name)
		}
		if base, err = rundir.ResolveModel(base); err != nil {
			return found, err
		}
	}
	b := &bases{machine: m, given: base}
	return find(model.Finder{Progress: m.options.Log, Base: b.of}, ctx, name)
}

func isAdapter(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "adapter_config.json"))
	return err == nil
}

// bases follows a stack of adapters down to the whole weights.
type bases struct {
	machine   *Machine
	given     string // by the user, until it has been used
	isChecked bool   // by a run's fingerprint, which covers all that lies beneath
}

// of implements model.Finder.Base. Only a run's base is looked for, since only its manifest can tell that it is the right one.
func (b *bases) of(adapter, named string) (base, fingerprint string) {
	base = named
	if folder, _, isOfARun := rundir.Of(adapter); isOfARun {
		base = rundir.MovedAlong(folder.Dir, named)
		if run, err := rundir.Open(folder.Dir); err == nil && !b.isChecked {
			b.isChecked = true
			fingerprint = run.Manifest.Model.SHA256
		}
	}
	// An adapter stands in for the first base, and whole weights for the first that is no adapter.
	if b.given != "" && (isAdapter(b.given) || !isAdapter(base)) {
		base = b.given
		b.given = ""
	} else if base != named {
		b.machine.note("%s is gone, so %s is taken for it.", named, base)
	}
	return base, fingerprint
}
