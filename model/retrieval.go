package model

import (
	"math"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/encoder"
	"github.com/forage/forage/model/internal/rates"
	"github.com/forage/forage/model/internal/scan"
)

// A Retrieval is what searching puts on the devices, for a plan. The zero value is nothing.
type Retrieval struct {
	Encoder, Reranker *EncoderTenant
	Passages          int  // whose vectors are scanned, if there is an encoder
	IsCoded           bool // they are scanned as codes
	Candidates        int  // that a reranker reads for each query
}

// An EncoderTenant is an encoder or a reranker that is to be loaded.
type EncoderTenant struct {
	EncoderArchitecture
	EncoderOptions
}

// Bytes returns the most that the first device, which has the models, ever holds for searching.
func (r Retrieval) Bytes(pool Pool) (bytes int64, err error) {
	for _, t := range []*EncoderTenant{r.Encoder, r.Reranker} {
		if t == nil {
			continue
		}
		o, err := t.settle(t.EncoderArchitecture, pool)
		if err != nil {
			return 0, err
		}
		bytes += t.bytes(o)
	}
	if r.Encoder == nil {
		return bytes, nil
	}
	devices := max(pool.Devices, 1)
	held, scratch := scan.FloatBytes(r.Passages, r.Encoder.Width(), devices)
	if r.IsCoded {
		held, scratch = r.codeShape(pool).DeviceBytes(devices)
	}
	return bytes + held + scratch, nil
}

func (r Retrieval) codeShape(pool Pool) scan.CodeShape {
	return scan.CodeShapeOf(r.Passages, r.Encoder.Width(), max(pool.Devices, 1), pool.IsGPU)
}

// weights counts those of all its parts, and of its layers alone.
func (a EncoderArchitecture) weights() (all, inLayers int64) {
	layout := encoder.Layout(a.config)
	for _, part := range layout.Base() {
		all += int64(part.Size())
	}
	return all, int64(len(layout.Layers) * layout.Layers[0].Size())
}

// bytes has a layer's input and output, and scratch that make cuda-compile holds to what XLA does for an H100.
func (a EncoderArchitecture) bytes(o encoder.Options) int64 {
	c, narrow := a.config, int64(o.DType.Size())
	scratch := 2 * narrow * int64(c.MLPWidth)
	if !o.Kernels.CuDNN && !o.IsPacked {
		scratch = max(scratch, 3*4*int64(c.Heads*ops.TextSpan)+4*4*int64(c.Heads*c.HeadDim))
	}
	all, _ := a.weights()
	return all*narrow + int64(o.MostTokens())*(2*4*int64(c.Width)+scratch)
}

// The tokens that an estimate assumes, and the queries that share a pass while a step is sampled.
const (
	typicalQuery   = 16
	typicalPassage = 160
	typicalPass    = 128
)

// Seconds estimates how long the devices take over so many queries. d is as for Estimate.
func (r Retrieval) Seconds(d *Device, pool Pool, queries float64) (seconds float64, err error) {
	passes := math.Ceil(queries / typicalPass)
	encode := func(t *EncoderTenant, texts float64, tokens int) (rates.Rates, error) {
		o, err := t.settle(t.EncoderArchitecture, pool)
		if err != nil {
			return rates.Rates{}, err
		}
		speeds, _, err := ratesOf(d, pool, o.DType, o.Kernels)
		_, weights := t.weights()
		seconds += 2*texts*float64(o.Padded(tokens))*float64(weights)/speeds.Products + passes*float64(t.config.Layers)*speeds.Call
		return speeds, err
	}
	if r.Reranker != nil {
		if _, err := encode(r.Reranker, queries*float64(r.Candidates), typicalQuery+typicalPassage); err != nil {
			return 0, err
		}
	}
	if r.Encoder == nil {
		return seconds, nil
	}
	if _, err := encode(r.Encoder, queries, typicalQuery); err != nil {
		return 0, err
	}
	scanning, err := r.scanSeconds(d, pool, queries, passes)
	return seconds + scanning, err
}

func (r Retrieval) scanSeconds(d *Device, pool Pool, queries, passes float64) (float64, error) {
	o, err := r.Encoder.settle(r.Encoder.EncoderArchitecture, pool)
	if err != nil {
		return 0, err
	}
	numbers, dtype := float64(r.Passages)*float64(r.Encoder.Width()), dtypes.Float32
	if pool.IsGPU {
		numbers /= float64(max(pool.Devices, 1))
	}
	if pool.IsGPU && r.IsCoded {
		dtype = dtypes.BFloat16
	}
	speeds, _, err := ratesOf(d, pool, dtype, o.Kernels)
	// The portable scan of codes writes them out and reads them again. The tuned one multiplies bytes, about three times as fast.
	multiplying, moving := 2*queries*numbers/speeds.Products, 4*passes*numbers/speeds.Memory
	if r.IsCoded && o.Kernels.IsTuned() {
		return multiplying / 3, err
	}
	return multiplying + moving, err
}
