package kernels

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
)

// TreeAttention is causal attention over token trees laid out depth first, in which
// token j is an ancestor of token i exactly if j ≤ i < the end of j's subtree.
//
// The tokens are cut into equal blocks. A block can see only itself and the path to its
// first token, so the cost grows with tokens × depth, not with tokens². For each block,
// visible lists those tokens and ends their subtrees' ends, which are 0 for padding.
// Padding at the end of a list costs nothing.
//
// q is [tokens, heads, dim]; k and v are [tokens, KV heads, dim]; visible and ends are
// [blocks, keys]. The result is shaped like q.
func TreeAttention(q, k, v, visible, ends *Node) *Node {
	return ops.TreeAttention(q, k, v, visible, ends)
}

// FusedTreeAttention is TreeAttention through cuDNN, in bfloat16.
func FusedTreeAttention(q, k, v, visible, ends *Node) *Node {
	return ops.FusedTreeAttention(q, k, v, visible, ends)
}

// CachedAttention is causal attention over a cache that already holds the queries' own
// keys and values. Each row of queries reads one slot. The cache is read a span of
// positions at a time, as far as the furthest query, so one program serves every length.
//
// q is [rows × queries, heads, dim]; keys and values are [slots, context, KV heads, dim],
// with context a multiple of span; slots is [rows]; positions is [rows, queries]. A row that is
// padding names the slot after the last. The result is shaped like q. It has no gradient.
func CachedAttention(q, keys, values, slots, positions *Node, span int) *Node {
	return ops.SlotAttention(q, keys, values, slots, positions, span)
}

// FusedCachedAttention is CachedAttention through cuDNN, in bfloat16. Rows of one query
// must have different slots.
func FusedCachedAttention(q, keys, values, slots, positions *Node) *Node {
	return ops.FusedSlotAttention(q, keys, values, slots, positions)
}
