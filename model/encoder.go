package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/encoder"
	"github.com/forage/forage/model/internal/selfcheck"
	"github.com/forage/forage/model/internal/transformer"
)

// EncoderOptions say how an encoder or a reranker is run. All may be left out.
type EncoderOptions struct {
	Pooling   string // mean, cls or lasttoken; by default the checkpoint's
	MaxTokens int    // to which a text is cut; by default the checkpoint's

	Precision, Attention, Kernels string // as in Options
}

func (o EncoderOptions) settle(a EncoderArchitecture, on Pool) (encoder.Options, error) {
	usual := a.usualLimit()
	limit := cmp.Or(o.MaxTokens, usual)
	if limit > a.config.MaxPositions {
		return encoder.Options{}, fmt.Errorf("the limit is %d tokens, but the encoder was made for at most %d",
			limit, a.config.MaxPositions)
	}
	asAModel := Options{Context: max(limit, 2), Precision: o.Precision, Attention: o.Attention, Kernels: o.Kernels}
	s, err := asAModel.settle(a.config.Config, on)
	shapes := encoder.Shapes{MaxTokens: limit, IsGPU: on.IsGPU, IsPacked: s.engine.Kernels.IsTuned()}
	return encoder.Options{Shapes: shapes, Pooling: o.Pooling, DType: s.dtype, Kernels: s.engine.Kernels}, err
}

// An Encoder is an encoder or a reranker on the first of some devices. It is safe for concurrent use.
type Encoder struct {
	checkpoint *EncoderCheckpoint
	limit      int

	open    sync.RWMutex // keeps Close from freeing what is in use
	turn    sync.Mutex   // on the device, which others take while a call tokenises
	encoder *encoder.Encoder
}

// LoadEncoder puts a checkpoint on a device. The checkpoint must stay open as long as the encoder.
func LoadEncoder(d *Device, c *EncoderCheckpoint, o EncoderOptions) (*Encoder, error) {
	o.Pooling, o.MaxTokens = cmp.Or(o.Pooling, c.Pooling), cmp.Or(o.MaxTokens, c.MaxTokens)
	if c.IsReranker() {
		o.Pooling = checkpoint.PoolFirst
	}
	switch poolings := strings.Join(checkpoint.Poolings, ", "); {
	case o.Pooling == "":
		return nil, fmt.Errorf("%s does not say how it pools its tokens: set retriever.pooling to one of %s", c.Name, poolings)
	case !slices.Contains(checkpoint.Poolings, o.Pooling):
		return nil, fmt.Errorf("the pooling %q is not supported, only %s", o.Pooling, poolings)
	case o.MaxTokens < c.framer.LeastLimit():
		return nil, fmt.Errorf("the limit is %d tokens, and %s needs at least %d", o.MaxTokens, c.Name, c.framer.LeastLimit())
	}
	loaded, err := loadEncoder(d, c.EncoderArchitecture, transformer.Stored(c.tensors), o)
	if err != nil {
		return nil, err
	}
	return &Encoder{checkpoint: c, limit: o.MaxTokens, encoder: loaded}, nil
}

// loadEncoder compiles all of a GPU's programs at once, since XLA may tune them in memory that a policy's cache will take.
func loadEncoder(d *Device, a EncoderArchitecture, source transformer.Source, o EncoderOptions) (*encoder.Encoder, error) {
	s, err := o.settle(a, Pool{Name: d.Name(), IsGPU: d.IsGPU()})
	if err != nil {
		return nil, err
	}
	if needsSelfCheck(s.Kernels, s.DType) {
		heads := selfcheck.Heads{Count: a.config.Heads, KVCount: a.config.KVHeads, Dim: a.config.HeadDim}
		if err := d.checkKernels(s.Kernels, heads, selfcheck.ForEncoding); err != nil {
			return nil, err
		}
	}
	loaded, err := encoder.Load(d.group[0], a.config, source, s)
	if err != nil || !d.IsGPU() {
		return loaded, err
	}
	defer progress.Wait("Preparing to encode").End()
	if err := catching(loaded.WarmUp); err != nil {
		loaded.Free()
		return nil, err
	}
	return loaded, nil
}

func catching(work func()) (err error) {
	defer device.Catch(&err)
	work()
	return nil
}

// Encode returns each text's vector, of length 1, and how many of the texts were cut to the limit. It adds no prefix.
func (e *Encoder) Encode(ctx context.Context, texts []string) (vectors [][]float32, cut int, err error) {
	if e.checkpoint.IsReranker() {
		return nil, 0, fmt.Errorf("%s is a reranker, which gives no vectors", e.checkpoint.Name)
	}
	var count atomic.Int64
	vectors, err = e.run(ctx, len(texts), func(i int) (encoder.Text, error) {
		text, wasCut, err := e.checkpoint.framer.One(texts[i], e.limit)
		if wasCut {
			count.Add(1)
		}
		return text, err
	})
	for _, vector := range vectors {
		scale := float32(1 / max(lengthOf(vector), 1e-12))
		for i := range vector {
			vector[i] *= scale
		}
	}
	return vectors, int(count.Load()), err
}

// Score returns a reranker's score for each pair of a query and a passage. A higher one is a better match.
func (e *Encoder) Score(ctx context.Context, pairs [][2]string) (scores []float32, err error) {
	if !e.checkpoint.IsReranker() {
		return nil, fmt.Errorf("%s is an encoder, which gives no scores", e.checkpoint.Name)
	}
	rows, err := e.run(ctx, len(pairs), func(i int) (encoder.Text, error) {
		return e.checkpoint.framer.Pair(pairs[i][0], pairs[i][1], e.limit)
	})
	return slices.Concat(rows...), err
}

func (e *Encoder) run(ctx context.Context, count int, frame func(i int) (encoder.Text, error)) (rows [][]float32, err error) {
	e.open.RLock()
	defer e.open.RUnlock()
	if e.encoder == nil {
		return nil, errClosed
	}
	texts := make([]encoder.Text, count)
	err = inParallel(count, runtime.GOMAXPROCS(0), func(i int) (err error) {
		texts[i], err = frame(i)
		return err
	})
	if err != nil {
		return nil, err
	}
	e.turn.Lock()
	defer e.turn.Unlock()
	defer device.Catch(&err)
	rows = e.encoder.Run(ctx, texts)
	if slices.ContainsFunc(rows, func(row []float32) bool { return !(lengthOf(row) < math.MaxFloat32) }) {
		return nil, errors.New(e.checkpoint.Name + " gives numbers that are not finite, so its weights are damaged")
	}
	return rows, nil
}

func inParallel(count, most int, work func(i int) error) error {
	var workers errgroup.Group
	workers.SetLimit(most)
	for i := range count {
		workers.Go(func() error { return work(i) })
	}
	return workers.Wait()
}

func lengthOf(vector []float32) float64 {
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares)
}

// Close waits for the calls in progress, and frees the encoder's device memory.
func (e *Encoder) Close() {
	e.open.Lock()
	defer e.open.Unlock()
	if e.encoder != nil {
		e.encoder.Free()
	}
	e.encoder = nil
}
