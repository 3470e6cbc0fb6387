package learner

import (
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
)

// momentsVersion is the format of the file of moments.
const momentsVersion = "1"

// The prefixes of the moments' names in their file.
const meanPrefix, meanSquarePrefix = "mean.", "mean_square."

// A Vector picks one of the things that an optimiser holds for every trained number.
type Vector func(*shard) []*device.Buffer

// The vectors that can be read.
var (
	// Master is the weights in float32.
	Master Vector = func(s *shard) []*device.Buffer {
		if s.master == nil && s.rank == 0 {
			return s.part.Buffers // which are whole
		}
		return []*device.Buffer{s.master}
	}
	// Summed is the gradient that has been accumulated.
	Summed Vector = func(s *shard) []*device.Buffer { return s.gradient }

	means       Vector = func(s *shard) []*device.Buffer { return []*device.Buffer{s.mean} }
	meanSquares Vector = func(s *shard) []*device.Buffer { return []*device.Buffer{s.meanSquare} }
)

// Values yields a vector's numbers in pieces, in the order of the trained tensors, whatever the number of devices.
func (o *Optimiser) Values(vector Vector) iter.Seq[[]float32] {
	return func(yield func([]float32) bool) {
		for _, shards := range o.parts {
			var buffers []*device.Buffer
			for _, s := range shards {
				buffers = append(buffers, vector(s)...)
			}
			for left := shards[0].part.Size(); left > 0; buffers = buffers[1:] {
				values := device.Download[float32](buffers[0])
				if !yield(values[:min(left, len(values))]) { // without padding
					return
				}
				left -= len(values)
			}
		}
	}
}

// SaveWeights writes the trained tensors in float32.
func (o *Optimiser) SaveWeights(path string, layout checkpoint.Layout) error {
	return o.save(path, layout, nil, []string{""}, Master)
}

// SaveMoments writes the rest of what is needed to go on training.
func (o *Optimiser) SaveMoments(path string) error {
	metadata := map[string]string{"version": momentsVersion, "steps": strconv.Itoa(o.steps)}
	return o.save(path, checkpoint.Layout{}, metadata, []string{meanPrefix, meanSquarePrefix}, means, meanSquares)
}

// save writes vectors as the trained tensors, each under its prefix.
func (o *Optimiser) save(path string, layout checkpoint.Layout, metadata map[string]string, prefixes []string, vectors ...Vector) error {
	var specs []checkpoint.Spec
	for _, prefix := range prefixes {
		for _, spec := range transformer.Specs(o.copies[0].Trained()...) {
			specs = append(specs, spec.Prefixed(prefix))
		}
	}
	return layout.Write(path, specs, dtypes.Float32, metadata, func(file io.Writer) error {
		for _, vector := range vectors {
			for values := range o.Values(vector) {
				if _, err := file.Write(dtypes.UnsafeByteSlice(values)); err != nil {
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
	stored := transformer.Stored(tensors)
	o.eachShardShown("Loading the optimiser", func(s *shard) {
		device.Free(s.mean, s.meanSquare)
		s.mean, s.meanSquare = o.read(s, stored, meanPrefix), o.read(s, stored, meanSquarePrefix)
		o.offloadIfAsked(s)
	})
	return nil
}
