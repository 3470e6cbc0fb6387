package local

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// A foundEncoder is an encoder or a reranker, and how it is to be used.
type foundEncoder struct {
	*model.EncoderCheckpoint
	encoding vectors.Encoding
}

func (e foundEncoder) shortName() string {
	name, _, _ := strings.Cut(filepath.Base(e.Name), "@")
	return name
}

// findEncoder gives a model the encoding that its authors meant.
func (m *Machine) findEncoder(ctx context.Context, name string, isReranker bool) (foundEncoder, error) {
	c, err := model.FindEncoder(ctx, name, m.options.Log)
	if err != nil {
		return foundEncoder{}, err
	}
	m.onClose(c.Close)
	if err := checkRole(name, c.EncoderArchitecture, isReranker); err != nil {
		return foundEncoder{}, err
	}
	fingerprint, err := c.Fingerprint()
	return foundEncoder{c, vectors.Encoding{
		Encoder: c.Name, Fingerprint: fingerprint, Pooling: c.Pooling, MaxTokens: c.MaxTokens,
		QueryPrefix: c.QueryPrefix, PassagePrefix: c.PassagePrefix, Layout: vectors.Plain,
	}}, err
}

func checkRole(name string, a model.EncoderArchitecture, isReranker bool) error {
	switch {
	case isReranker && !a.IsReranker():
		return usage.Errorf("retriever.reranker is %s, which is an encoder: name a cross-encoder, which scores pairs of texts", name)
	case !isReranker && a.IsReranker():
		return usage.Errorf("%s is a reranker, which gives no vectors: name it as retriever.reranker", name)
	}
	return nil
}

// findIndexsEncoder refuses one that did not make the vectors, and settings that they were not made with.
func (m *Machine) findIndexsEncoder(ctx context.Context, index string, stored vectors.Encoding, r recipe.Retriever) (foundEncoder, error) {
	if differences := describeDifferences(stored, asSet(stored, r)); differences != "" {
		return foundEncoder{}, usage.Errorf("the vectors of %s were made with %s: set the same, or index the corpus anew. "+
			"The other value is from your settings, or else from the model's run", index, differences)
	}
	e, err := m.findEncoder(ctx, cmp.Or(r.Encoder, stored.Encoder), false)
	if err != nil {
		return e, fmt.Errorf("the encoder of %s, which retriever.encoder can name if it has moved: %w", index, err)
	}
	if e.encoding.Fingerprint != stored.Fingerprint {
		return e, fmt.Errorf("the weights, config and tokenizer of %s are not those that made the vectors of %s: "+
			"set retriever.encoder to %s, or to an unchanged copy", e.Name, index, stored.Encoder)
	}
	e.encoding = stored
	return e, nil
}

// asSet replaces the parts of an encoding that the settings give.
func asSet(e vectors.Encoding, r recipe.Retriever) vectors.Encoding {
	prefix := func(set, otherwise string) string {
		if set == "none" {
			return ""
		}
		return cmp.Or(set, otherwise)
	}
	layout := vectors.Layout(r.Layout)
	e.Layout, e.Pooling, e.MaxTokens = cmp.Or(layout, e.Layout), cmp.Or(r.Pooling, e.Pooling), cmp.Or(r.MaxTokens, e.MaxTokens)
	e.QueryPrefix, e.PassagePrefix = prefix(r.QueryPrefix, e.QueryPrefix), prefix(r.PassagePrefix, e.PassagePrefix)
	return e
}

// settingsOf spells an encoding as the settings that give it.
func settingsOf(e vectors.Encoding) []string {
	return []string{
		fmt.Sprint("retriever.layout=", e.Layout), fmt.Sprint("retriever.pooling=", e.Pooling),
		fmt.Sprint("retriever.max_tokens=", e.MaxTokens),
		fmt.Sprintf("retriever.query_prefix=%q", e.QueryPrefix), fmt.Sprintf("retriever.passage_prefix=%q", e.PassagePrefix),
	}
}

// describeDifferences lists the settings of one encoding that another does not share.
func describeDifferences(e, other vectors.Encoding) string {
	isShared := func(setting string) bool { return slices.Contains(settingsOf(other), setting) }
	return strings.Join(slices.DeleteFunc(settingsOf(e), isShared), " and ")
}

func encoderOptions(s recipe.Settings, e vectors.Encoding) model.EncoderOptions {
	return model.EncoderOptions{
		Pooling: e.Pooling, MaxTokens: e.MaxTokens, Precision: s.Engine.Precision, Attention: s.Engine.Attention, Kernels: s.Engine.Kernels,
	}
}

func (e foundEncoder) tenant(s recipe.Settings) *model.EncoderTenant {
	return &model.EncoderTenant{EncoderArchitecture: e.EncoderArchitecture, EncoderOptions: encoderOptions(s, e.encoding)}
}

// realDevice is the policy's devices, which searching shares.
func (m *Machine) realDevice(ctx context.Context, s recipe.Settings) (*model.Device, error) {
	on, err := m.openDevices(ctx, s.Deterministic)
	if err != nil {
		return nil, err
	}
	if on.device == nil {
		return nil, errOnlyPlans
	}
	return on.device, nil
}

func (m *Machine) loadEncoder(ctx context.Context, s recipe.Settings, e foundEncoder) (*model.Encoder, error) {
	device, err := m.realDevice(ctx, s)
	if err != nil {
		return nil, err
	}
	loaded, err := model.LoadEncoder(device, e.EncoderCheckpoint, encoderOptions(s, e.encoding))
	if err != nil {
		return nil, err
	}
	m.onClose(loaded.Close)
	return loaded, nil
}

func (m *Machine) loadVectors(ctx context.Context, s recipe.Settings, dir string) (*model.Vectors, error) {
	device, err := m.realDevice(ctx, s)
	if err != nil {
		return nil, err
	}
	loaded, err := model.LoadVectors(ctx, device, dir, s.Engine.Kernels)
	if err != nil {
		return nil, err
	}
	m.onClose(loaded.Close)
	return loaded, nil
}
