package device

import (
	"cmp"
	"sync"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/go-xla/stablehlo"
	"github.com/gomlx/gomlx/core/graph"
)

// A Group is some devices that were opened together. A device's rank is its place in the group.
type Group []*Device

// Each calls work for every rank at once, waits for all, and panics with the first one's error.
func (g Group) Each(work func(rank int)) {
	if len(g) == 1 {
		work(0)
		return
	}
	var running sync.WaitGroup
	failures := make([]error, len(g))
	for rank := range g {
		running.Go(func() {
			defer Catch(&failures[rank])
			work(rank)
		})
	}
	running.Wait()
	Check(cmp.Or(failures...))
}

// A Team holds one owner's programs for each device of a group, and those that they run together.
type Team struct {
	Group
	Members []*Programs // by rank
	joint   *Programs
}

// Team returns empty sets of programs that are built with these kernels.
func (g Group) Team(k Kernels) *Team {
	t := &Team{Group: g, joint: g[0].Programs(k)}
	for _, d := range g {
		t.Members = append(t.Members, d.Programs(k))
	}
	return t
}

// Call is Programs.Call for all the devices together, so that the body may use collectives.
// Each argument is declared with a buffer of the same shape for every rank.
func (t *Team) Call(name string) *Call { return newCall(t.joint, t.Group, name) }

// Rehearse is Programs.Rehearse for all of them.
func (t *Team) Rehearse(work func()) {
	for _, p := range append([]*Programs{t.joint}, t.Members...) {
		inner := work
		work = func() { p.Rehearse(inner) }
	}
	work()
}

// ShareSize returns the length of each device's share of a vector, which is padded with zeros to divide evenly.
func (g Group) ShareSize(length int) int { return (length + len(g) - 1) / len(g) }

// Share returns the share of a vector that belongs to a rank, given as an int32 array of one.
func (g Group) Share(vector, rank *graph.Node) *graph.Node {
	if len(g) == 1 {
		return vector
	}
	shares := g.inShares(vector)
	corner := []*graph.Node{graph.Reshape(rank), graph.Const(rank.Graph(), int32(0))}
	return graph.Reshape(graph.DynamicSlice(shares, corner, []int{1, shares.Shape().Dim(1)}), -1)
}

// ReduceScatter returns this device's share of the sum of all the devices' vectors.
func (g Group) ReduceScatter(vector *graph.Node) *graph.Node {
	if len(g) == 1 {
		return vector
	}
	// go-xla has no reduce-scatter. This moves as many bytes.
	exchanged := must(stablehlo.AllToAll(*valueOf(g.inShares(vector)), g.everyRank(), 0, 0, len(g)))
	return graph.ReduceSum(nodeOf(vector.Graph(), exchanged), 0)
}

// AllGather joins all the devices' shares, with their padding.
func (g Group) AllGather(share *graph.Node) *graph.Node {
	if len(g) == 1 {
		return share
	}
	return nodeOf(share.Graph(), must(stablehlo.AllGather(*valueOf(share), g.everyRank(), 0)))
}

func (g Group) inShares(vector *graph.Node) *graph.Node {
	length := vector.Shape().Size()
	if padding := len(g)*g.ShareSize(length) - length; padding > 0 {
		vector = graph.Concatenate([]*graph.Node{vector, graph.Zeros(vector.Graph(), shapes.Make(vector.DType(), padding))}, 0)
	}
	return graph.Reshape(vector, len(g), -1)
}

func (g Group) everyRank() [][]int {
	ranks := make([]int, len(g))
	for rank := range ranks {
		ranks[rank] = rank
	}
	return [][]int{ranks}
}
