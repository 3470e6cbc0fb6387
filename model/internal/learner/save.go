package learner

import (
	"fmt"
	"io"
	"strconv"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
)

// momentsVersion is the format of the file of moments.
const momentsVersion = "1"

// A vector is one of a State's buffers, stored as tensors whose names have this prefix.
type vector struct {
	prefix string
	of     func(*State) **device.Buffer
}

var (
	masters = []vector{{"", func(s *State) **device.Buffer { return &s.Master }}}
	moments = []vector{
		{"mean.", func(s *State) **device.Buffer { return &s.Mean }},
		{"mean_square.", func(s *State) **device.Buffer { return &s.MeanSquare }},
	}
)

// SaveWeights writes the trained tensors in float32.
func (o *Optimiser) SaveWeights(path string) error { return o.save(path, masters, nil) }

// SaveMoments writes the rest of what is needed to go on training.
func (o *Optimiser) SaveMoments(path string) error {
	return o.save(path, moments, map[string]string{"version": momentsVersion, "steps": strconv.Itoa(o.steps)})
}

func (o *Optimiser) save(path string, vectors []vector, metadata map[string]string) error {
	var specs []checkpoint.Spec
	for _, v := range vectors {
		for _, spec := range transformer.Specs(o.weights.Trained()...) {
			specs = append(specs, checkpoint.Spec{Name: v.prefix + spec.Name, Dims: spec.Dims})
		}
	}
	return checkpoint.WriteTensors(path, specs, dtypes.Float32, metadata, func(file io.Writer) error {
		for _, v := range vectors {
			for _, part := range o.weights.Trained() {
				if _, err := file.Write(device.Download[byte](*v.of(o.States[part]))); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// RestoreMoments reads what SaveMoments wrote.
func (o *Optimiser) RestoreMoments(path string) error {
	tensors, err := checkpoint.OpenTensors(path)
	if err != nil {
		return err
	}
	if version := tensors.Metadata["version"]; version != momentsVersion {
		return fmt.Errorf("%s has format version %q, which this release of Forage cannot read", path, version)
	}
	if o.steps, err = strconv.Atoi(tensors.Metadata["steps"]); err != nil {
		return fmt.Errorf("%s: damaged step count: %w", path, err)
	}
	stored := transformer.Stored(o.programs.Device, tensors)
	for _, v := range moments {
		for _, part := range o.weights.Trained() {
			buffer := v.of(o.States[part])
			device.Free(*buffer)
			*buffer = o.join(part, func(spec checkpoint.Spec) *device.Buffer {
				return stored(checkpoint.Spec{Name: v.prefix + spec.Name, Dims: spec.Dims})
			})
		}
	}
	return nil
}
