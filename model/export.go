package model

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Export writes a checkpoint into an existing folder as a plain Hugging Face model, with
// any adapter merged in. The precision is float32, bfloat16 or float16. The device holds
// one tensor at a time.
func Export(ctx context.Context, d *Device, c *Checkpoint, dir, precision string) (err error) {
	dtype, err := parsePrecision(precision)
	if err != nil {
		return err
	}
	if err := c.companions().Write(dir, dtype); err != nil {
		return err
	}
	programs := d.group[0].Programs(device.Kernels{})
	defer device.Catch(&err)
	source := c.source()
	return writeWeights(dir, c.config, c.storedLayout(), dtype, func(file io.Writer, spec checkpoint.Spec) error {
		device.Check(ctx.Err())
		tensor := transformer.Convert(programs, source(programs, spec), spec.DType(dtype))
		_, err := file.Write(device.Take[byte](tensor))
		return err
	})
}

// ExportAdapter writes a LoRA checkpoint into an existing folder as a PEFT adapter, with its tokenizer and a generation config.
func ExportAdapter(c *Checkpoint, dir string) error {
	if c.adapters == nil {
		return fmt.Errorf("%s holds full weights and has no adapter: export it without --adapter", c.name)
	}
	if len(c.adapters) > 1 {
		return fmt.Errorf("%s is an adapter on another adapter, which PEFT cannot load: export it without --adapter, to merge them", c.name)
	}
	if err := c.companions().Write(dir, dtypes.Float32); err != nil {
		return err
	}
	// With a config.json beside it, transformers would look for whole weights here.
	if err := os.Remove(filepath.Join(dir, checkpoint.ConfigFile)); err != nil {
		return err
	}
	if err := checkpoint.WriteYaRN(dir, c.config); err != nil {
		return err
	}
	return copyAdapter(c.name, dir)
}

func copyAdapter(from, dir string) error {
	for _, name := range []string{checkpoint.AdapterConfigFile, checkpoint.AdapterWeightsFile} {
		contents, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), contents, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Initialize writes random weights for the config.json in dir.
func Initialize(dir string, seed lm.Seed) error {
	config, err := checkpoint.ReadConfig(filepath.Join(dir, checkpoint.ConfigFile))
	if err != nil {
		return err
	}
	layout := checkpoint.Layout{IsNested: config.IsNested}
	return writeWeights(dir, config, layout, dtypes.Float32, func(file io.Writer, spec checkpoint.Spec) error {
		return binary.Write(file, binary.LittleEndian, transformer.Initial(spec, seed))
	})
}

func writeWeights(
	dir string, config checkpoint.Config, layout checkpoint.Layout, dtype dtypes.DType, write func(io.Writer, checkpoint.Spec) error,
) error {
	specs := transformer.Specs(transformer.New(config, 0).Base()...)
	return layout.Write(filepath.Join(dir, checkpoint.WeightsFile), specs, dtype, nil, func(file io.Writer) error {
		for _, spec := range specs {
			if err := write(file, spec); err != nil {
				return err
			}
		}
		return nil
	})
}
