// Package rates says how fast a device does each kind of work: by a table for a GPU, or by measurement.
package rates

import (
	"github.com/forage/forage/model/internal/cards"
)

// Rates are those of large calls.
type Rates struct {
	Products       float64 // FLOP/s
	BlockAttention float64 // FLOP/s, forward, with a mask that follows a tree
	PathAttention  float64 // the same, with a causal mask
	Recurrence     float64 // FLOP/s of a recurrent layer's small products, in float32
	Memory         float64 // bytes a second of element-wise work
	Streaming      float64 // bytes a second of weights and cached keys that decoding reads
	// Overlaps says that a product reads its operands wholly while it multiplies, so that only the slower of the two counts.
	// A CPU does so only in part.
	Overlaps bool

	Call  float64 // seconds that each queued program adds
	Wait  float64 // that the device is idle when the host has waited for it
	Layer float64 // that a layer's small kernels take in a step of decoding

	Host, Link float64 // bytes a second to or from host memory, and to other devices
}

// Of scales the guesses for an H100 to a card.
func Of(card cards.Card, isBFloat16, hasCuDNN bool) Rates {
	const tera, giga = 1e12, 1e9
	r := Rates{
		Products: card.Float32 * tera, Memory: card.Memory * tera, Streaming: 0.75 * card.Memory * tera, Overlaps: true,
		Call: 20e-6, Wait: 300e-6, Layer: 26e-6, Host: 8 * giga, Link: card.Link * giga,
	}
	r.Recurrence = r.Products / 3
	if isBFloat16 {
		r.Products = card.BFloat16 * tera
	}
	r.BlockAttention, r.PathAttention = r.Products*250/650, r.Products*475/650
	if !hasCuDNN { // so that every score goes through memory several times, at 16 FLOP a byte or so
		r.BlockAttention = min(r.BlockAttention, 16*r.Memory)
		r.PathAttention = r.BlockAttention
	}
	return r
}
