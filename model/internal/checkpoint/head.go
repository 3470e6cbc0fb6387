package checkpoint

import (
	"bytes"
	"errors"

	"github.com/gomlx/compute/shapes"
)

// The names of the two tensors that a model may tie.
const (
	embeddingName = "model.embed_tokens.weight"
	HeadName      = "lm_head.weight"
)

// SettleHead does what transformers does with a config that says the head is tied. Either tensor may stand for both,
// and two that differ are not tied, whatever the config says.
func (t *Tensors) SettleHead(c *Config) error {
	if !c.TiedHead || !t.Has(HeadName) {
		return nil
	}
	if !t.Has(embeddingName) {
		t.entries[embeddingName] = t.entries[HeadName]
		return nil
	}
	dims := []int{c.Vocabulary, c.Width}
	var headErr error
	err := t.Read(Spec{Name: embeddingName, Dims: dims}, func(embedding []byte, _ shapes.Shape) {
		headErr = t.Read(Spec{Name: HeadName, Dims: dims}, func(head []byte, _ shapes.Shape) { c.TiedHead = bytes.Equal(head, embedding) })
	})
	return errors.Join(err, headErr)
}
