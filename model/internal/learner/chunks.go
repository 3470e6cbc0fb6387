package learner

import (
	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/forest"
)

// chunks is what a recurrent layer needs of a tree, on the device.
type chunks struct{ tokenParents, tokens, parents, places, count *device.Buffer }

func uploadChunks(d *device.Device, f *forest.Forest, room int) *chunks {
	c := f.Chunks(arch.ChunkSize, room)
	return &chunks{
		tokenParents: device.Upload(d, f.Parents),
		tokens:       device.Upload(d, c.Tokens, room, arch.ChunkSize),
		parents:      device.Upload(d, c.Parents),
		places:       device.Upload(d, c.Places),
		count:        device.Upload(d, []int32{int32(c.Count)}),
	}
}

func (c *chunks) free() {
	if c != nil {
		device.Free(c.tokenParents, c.tokens, c.parents, c.places, c.count)
	}
}

// read declares the chunks, and returns the function that adds them to a tree in the graph.
func (c *chunks) read(call *device.Call) func(arch.Tree) arch.Tree {
	tokenParents := call.Read(c.tokenParents)
	tokens, parents, places, count := call.Read(c.tokens), call.Read(c.parents), call.Read(c.places), call.Read(c.count)
	return func(t arch.Tree) arch.Tree {
		t.Parents = tokenParents.Node
		t.Chunks = ops.Chunks{Tokens: tokens.Node, Parents: parents.Node, Places: places.Node, Count: count.Node}
		return t
	}
}
