package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// A reservation is the memory that searching one index keeps from the models, in every phase of a step.
type reservation struct {
	model.Retrieval
	bytes int64
}

func (m *Machine) reserve(ctx context.Context, s recipe.Settings, r model.Retrieval) error {
	on, err := m.openDevices(ctx, s.Deterministic)
	if err != nil {
		return err
	}
	bytes, err := r.Bytes(on.pool)
	if err != nil {
		return usage.Mark(err)
	}
	if on.pool.IsGPU && bytes > on.pool.Bytes {
		return fmt.Errorf("there is not enough memory: searching needs %.1f GiB of the %s, where %.1f GiB is free. "+
			"Use a smaller encoder, codes or more GPUs", display.GiB(bytes), on.pool.Name, display.GiB(on.pool.Bytes))
	}
	on.pool.Bytes -= bytes
	earlier := m.reserved
	m.reserved = append(earlier, reservation{r, bytes})
	m.onClose(func() {
		on.pool.Bytes += bytes
		m.reserved = earlier
	})
	return nil
}

// reserveFromConfigs is for a plan, which reads no weights. The indexes need not exist yet.
func (m *Machine) reserveFromConfigs(ctx context.Context, s recipe.Settings) error {
	if s.Needs().Corpus {
		if err := m.reserveForIndex(ctx, s); err != nil {
			return err
		}
	}
	if len(s.Eval.Data) == 0 || s.Needs().Corpus && !holdsOutACorpus(s) {
		return nil
	}
	s.Index = s.Eval.Index
	return m.reserveForIndex(ctx, s)
}

func (m *Machine) reserveForIndex(ctx context.Context, s recipe.Settings) (err error) {
	r := s.Retriever
	if !usesModels(r) || isServer(s.Index) {
		return nil
	}
	retrieval := model.Retrieval{Candidates: candidatesOf(s)}
	if usesVectors(r) {
		if retrieval, err = m.planVectors(ctx, s); err != nil {
			return err
		}
	}
	if r.Reranker != "" {
		if retrieval.Reranker, err = m.planEncoder(ctx, s, vectors.Encoding{Encoder: r.Reranker}, true); err != nil {
			return err
		}
	}
	return m.reserve(ctx, s, retrieval)
}

func (m *Machine) planVectors(ctx context.Context, s recipe.Settings) (model.Retrieval, error) {
	r := s.Retriever
	stored, err := vectors.Manifest{}, vectors.ErrNone
	if s.Index != "" {
		stored, err = vectors.ReadManifest(vectors.In(s.Index))
	}
	isBuilt := err == nil
	switch {
	case !isBuilt && !errors.Is(err, vectors.ErrNone):
		return model.Retrieval{}, err
	case !isBuilt && (r.Encoder == "" || r.Passages == 0):
		return model.Retrieval{}, usage.Errorf("retriever.mode is %s, and there are no vectors to plan for yet: "+
			"set index to one that has them, or set retriever.encoder and retriever.passages", r.Mode)
	}
	stored.Encoder = cmp.Or(r.Encoder, stored.Encoder)
	encoder, err := m.planEncoder(ctx, s, asSet(stored.Encoding, r), false)
	if err != nil {
		return model.Retrieval{}, err
	}
	if !isBuilt {
		stored.Rows, stored.IsCoded = r.Passages, isCoded(r, r.Passages, encoder.Width())
	}
	return model.Retrieval{Encoder: encoder, Passages: stored.Rows, IsCoded: stored.IsCoded, Candidates: candidatesOf(s)}, nil
}

func (m *Machine) planEncoder(ctx context.Context, s recipe.Settings, e vectors.Encoding, isReranker bool) (*model.EncoderTenant, error) {
	a, err := model.FindEncoderArchitecture(ctx, e.Encoder, m.options.Log)
	if err != nil {
		return nil, err
	}
	return &model.EncoderTenant{EncoderArchitecture: a, EncoderOptions: encoderOptions(s, e)}, checkRole(e.Encoder, a, isReranker)
}
