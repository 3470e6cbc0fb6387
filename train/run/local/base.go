package local

import (
	"context"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// A finding is one of model.Finder's methods.
type finding[T any] = func(model.Finder, context.Context, string) (T, error)

// wanted says which model to find.
type wanted struct {
	name string // which may be a run's
	base string // where the base of an adapter has gone, unless it is empty
	yarn float64
}

func policyOf(s recipe.Settings) wanted { return wanted{s.Model, s.Base, s.YaRN} }

func findModel[T any](ctx context.Context, m *Machine, w wanted, find finding[T]) (found T, err error) {
	name, base := w.name, w.base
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
	return find(model.Finder{Progress: m.options.Log, Base: b.of, YaRN: w.yarn}, ctx, name)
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
