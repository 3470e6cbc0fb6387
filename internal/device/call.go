package device

import (
	"encoding/binary"

	"github.com/gomlx/gomlx/core/graph"
)

// A Call is one run of a program. Each argument is declared once, with its buffer, and the body reaches it only through
// what the declaration returned. There is no order of arguments to get wrong.
//
// The body is compiled once for each name and list of shapes, so the name must hold whatever else the graph depends on.
type Call struct {
	programs  *Programs
	group     Group
	name      string
	arguments []*Input
}

// An Input is an argument that a program reads.
type Input struct {
	Node *graph.Node // set while the body is built

	buffers   []*Buffer // by rank
	isUpdated bool
	newValue  *graph.Node
}

// An Updated is an argument that a program overwrites in place. The body must Set it.
type Updated struct{ *Input }

// Set gives the argument's new value.
func (u Updated) Set(value *graph.Node) { u.newValue = value }

// Call starts a run of the named program.
func (p *Programs) Call(name string) *Call { return newCall(p, Group{p.Device}, name) }

func newCall(p *Programs, g Group, name string) *Call {
	return &Call{programs: p, group: g, name: name}
}

// Read declares an argument. A team's call takes a buffer for each rank.
func (c *Call) Read(byRank ...*Buffer) *Input {
	input := &Input{buffers: byRank}
	c.arguments = append(c.arguments, input)
	return input
}

// Update declares an argument that is overwritten in place.
func (c *Call) Update(byRank ...*Buffer) Updated {
	input := c.Read(byRank...)
	input.isUpdated = true
	return Updated{input}
}

// Inputs is a list of arguments that are read.
type Inputs []*Input

// ReadAll declares each of one device's buffers.
func (c *Call) ReadAll(buffers []*Buffer) (inputs Inputs) {
	for _, b := range buffers {
		inputs = append(inputs, c.Read(b))
	}
	return inputs
}

// Nodes returns the arguments in the graph.
func (inputs Inputs) Nodes() (nodes []*graph.Node) {
	for _, input := range inputs {
		nodes = append(nodes, input.Node)
	}
	return nodes
}

// Updates is a list of arguments that are overwritten in place.
type Updates []Updated

// UpdateAll declares each of one device's buffers.
func (c *Call) UpdateAll(buffers []*Buffer) (updates Updates) {
	for _, b := range buffers {
		updates = append(updates, c.Update(b))
	}
	return updates
}

// Nodes returns the arguments in the graph, as they were before the call.
func (updates Updates) Nodes() (nodes []*graph.Node) {
	for _, u := range updates {
		nodes = append(nodes, u.Node)
	}
	return nodes
}

// Set gives all the new values.
func (updates Updates) Set(values []*graph.Node) {
	for i, u := range updates {
		u.Set(values[i])
	}
}

// A Body builds a program's graph, and returns its results.
type Body func(g *graph.Graph) []*graph.Node

// Run queues the program, and returns its results, which the caller owns. Those of a team come rank after rank.
func (c *Call) Run(body Body) []*Buffer { return c.programs.run(c, body) }

// Eval is Run for a program with one result.
func (c *Call) Eval(body func(g *graph.Graph) *graph.Node) *Buffer {
	return c.Run(func(g *graph.Graph) []*graph.Node { return []*graph.Node{body(g)} })[0]
}

// Do is Run for a program that only updates its arguments.
func (c *Call) Do(body func()) {
	c.Run(func(*graph.Graph) []*graph.Node {
		body()
		return nil
	})
}

func (c *Call) signature() string {
	key := []byte(c.name)
	for _, argument := range c.arguments {
		shape := argument.buffers[0].Shape
		separator := byte(0)
		if argument.isUpdated {
			separator = 1
		}
		key = append(key, separator, byte(shape.DType), byte(shape.Rank()))
		for _, dim := range shape.Dimensions {
			key = binary.AppendUvarint(key, uint64(dim))
		}
	}
	return string(key)
}

func (c *Call) updatedBuffers() (buffers []*Buffer) {
	for _, argument := range c.arguments {
		if argument.isUpdated {
			buffers = append(buffers, argument.buffers...)
		}
	}
	return buffers
}

func (c *Call) freeTemporary() {
	for _, argument := range c.arguments {
		for _, b := range argument.buffers {
			if b.temporary && !argument.isUpdated {
				Free(b)
			}
		}
	}
}
