package checkpoint

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gomlx/compute/dtypes"
)

// A model that also sees images keeps its text model one level down. Forage names tensors as a text model does,
// and changes the names as it reads and writes them.
const textPrefix, nestedPrefix = "model.", "model.language_model."

func plainName(stored string) string {
	stored = strings.ReplaceAll(stored, "_orig_mod.", "") // which torch.compile puts into names
	return strings.Replace(stored, nestedPrefix, textPrefix, 1)
}

// IsCarried reports a tensor of the vision encoder or of the draft head, on which no text's logits depend.
func IsCarried(name string) bool {
	return strings.HasPrefix(name, "model.visual.") || strings.HasPrefix(name, "mtp.")
}

// A Layout is how a file of weights differs from the text model's own tensors. The zero value differs in nothing.
type Layout struct {
	IsNested bool
	carried  map[string]entry
}

// Layout returns that of the files, which must stay where they are.
func (t *Tensors) Layout() Layout {
	carried := maps.Clone(t.entries)
	maps.DeleteFunc(carried, func(name string, _ entry) bool { return !IsCarried(name) })
	return Layout{IsNested: t.isNested, carried: carried}
}

func (l Layout) storedName(name string) string {
	inModel, isAdapter := strings.CutPrefix(name, AdapterPrefix)
	rest, isText := strings.CutPrefix(inModel, textPrefix)
	switch {
	case !l.IsNested || !isText:
		return name
	case isAdapter:
		return AdapterPrefix + nestedPrefix + rest
	}
	return nestedPrefix + rest
}

// Write is WriteTensors under the layout's names. The carried tensors follow, byte for byte.
func (l Layout) Write(path string, specs []Spec, dtype dtypes.DType, metadata map[string]string, contents func(io.Writer) error) error {
	var header header
	for _, spec := range specs {
		header.addSpec(l.storedName(spec.Name), spec, dtype)
	}
	carried := slices.Sorted(maps.Keys(l.carried))
	for _, name := range carried {
		header.add(name, l.carried[name])
	}
	return header.write(path, metadata, func(file io.Writer) error {
		if err := contents(file); err != nil {
			return err
		}
		for _, name := range carried {
			if err := l.carried[name].copyTo(file); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e entry) copyTo(to io.Writer) error {
	file, err := os.Open(e.path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(to, io.NewSectionReader(file, e.Offsets[0], e.bytes()), e.bytes())
	return errors.Join(err, file.Close())
}
