package device

import "github.com/gomlx/gomlx/core/graph"

// A forward program can hand its costly values to a backward program, which builds the same
// graph around them for its gradient. XLA then drops the work that would have made them.

type tape struct {
	nodes     []*graph.Node
	replaying bool
}

type tapeKey struct{}

// Keep returns what compute does or, within Replay, what it did within Record.
// It returns this many values.
func Keep(g *graph.Graph, count int, compute func() []*graph.Node) []*graph.Node {
	t, _ := g.State(tapeKey{}).(*tape)
	if t != nil && t.replaying {
		kept := t.nodes[:count]
		t.nodes = t.nodes[count:]
		return kept
	}
	nodes := compute()
	if t != nil {
		t.nodes = append(t.nodes, nodes...)
	}
	return nodes
}

// KeepValue is Keep for a value that still has the gradient of what made it.
func KeepValue(x *graph.Node) *graph.Node {
	kept := Keep(x.Graph(), 1, func() []*graph.Node { return []*graph.Node{x} })
	*valueOf(x) = *valueOf(kept[0])
	return x
}

// Record returns what build does, and all that it keeps.
func Record(g *graph.Graph, build func() *graph.Node) (result *graph.Node, kept []*graph.Node) {
	t := &tape{}
	result = play(g, t, build)
	return result, t.nodes
}

// Replay gives build, in order, the values that it kept under Record.
func Replay(g *graph.Graph, kept []*graph.Node, build func() *graph.Node) *graph.Node {
	return play(g, &tape{kept, true}, build)
}

func play(g *graph.Graph, t *tape, build func() *graph.Node) *graph.Node {
	g.AttachState(tapeKey{}, t)
	defer g.AttachState(tapeKey{}, nil)
	return build()
}
