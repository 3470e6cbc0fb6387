package device

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
)

// Programs builds and runs the programs of one owner, whose names it tells apart.
// Owners that build the same graph share its compiled form, which lives as long as the device.
type Programs struct {
	Device     *Device
	compiled   map[string]*executable
	rehearsing bool
}

type executable struct {
	compute.Executable
	call    Call // with its text only on a described device
	results []shapes.Shape
}

// Programs returns an empty set of programs.
func (d *Device) Programs() *Programs {
	return &Programs{Device: d, compiled: map[string]*executable{}}
}

// A Body builds a program's graph. It returns the new values of the arguments that are
// updated in place, then the results.
type Body func(in *Arguments) []*graph.Node

// Arguments hands out a program's arguments in order: those updated, then those read.
type Arguments struct {
	Graph *graph.Graph
	nodes []*graph.Node
}

// Take returns the next n arguments.
func (a *Arguments) Take(n int) []*graph.Node {
	taken := a.nodes[:n:n]
	a.nodes = a.nodes[n:]
	return taken
}

// Next returns the next argument.
func (a *Arguments) Next() *graph.Node { return a.Take(1)[0] }

// Run runs a program and returns its results, which the caller owns. The buffers in
// updated are overwritten in place. The body is compiled once for each name and list of
// argument shapes, so the name must hold whatever else the graph depends on.
func (p *Programs) Run(name string, updated, read []*Buffer, body Body) []*Buffer {
	return p.run(Group{p.Device}, name, [][]*Buffer{updated}, [][]*Buffer{read}, body)[0]
}

// run takes and returns a list of buffers for each device.
func (p *Programs) run(g Group, name string, updated, read [][]*Buffer, body Body) [][]*Buffer {
	args := make([][]*Buffer, len(g))
	for rank, d := range g {
		d.running.Lock()
		defer d.running.Unlock()
		defer freeTemporary(read[rank])
		args[rank] = slices.Concat(updated[rank], read[rank])
	}
	key, inPlace := signature(name, args[0]), len(updated[0])
	program := p.compiled[key]
	if program == nil {
		program = compile(g, name, args[0], inPlace, body)
		p.compiled[key] = program
	}

	var inputs []compute.Buffer
	var donated []bool
	for rank := range g {
		for i, arg := range args[rank] {
			if arg.isParked && !p.rehearsing {
				arg.unpark()
			}
			inputs, donated = append(inputs, arg.data), append(donated, i < inPlace)
		}
	}
	each, isReal := inPlace+len(program.results), g[0].record == nil && !p.rehearsing
	outputs := make([]compute.Buffer, len(g)*each)
	if isReal {
		var err error
		if outputs, err = program.Execute(inputs, donated, g[0].number); err != nil {
			panic(fmt.Errorf("running %s: %w", name, err))
		}
	}
	results := make([][]*Buffer, len(g))
	for rank, d := range g {
		own := outputs[rank*each:]
		for i := 0; isReal && i < inPlace; i++ {
			updated[rank][i].data = own[i]
		}
		for i, shape := range program.results {
			results[rank] = append(results[rank], d.adopt(own[inPlace+i], shape))
		}
	}
	if call, d := program.call, g[0]; d.record != nil {
		call.LiveBytes, call.IsRehearsal = d.bytes.Load(), p.rehearsing
		d.record(call)
	}
	return results
}

// Rehearse compiles the programs that work would run, and runs none: nothing is updated,
// and results read as zeros. Nothing else may use p meanwhile.
func (p *Programs) Rehearse(work func()) {
	p.rehearsing = true
	defer func() { p.rehearsing = false }()
	work()
}

// Eval runs a program that updates nothing and has one result.
func (p *Programs) Eval(name string, read []*Buffer, body func(in *Arguments) *graph.Node) *Buffer {
	return p.Run(name, nil, read, func(in *Arguments) []*graph.Node { return []*graph.Node{body(in)} })[0]
}

// Zeros makes an array of zeros without a copy from the host.
func (p *Programs) Zeros(shape shapes.Shape) *Buffer {
	return p.Eval("zeros "+shape.String(), nil, func(in *Arguments) *graph.Node { return graph.Zeros(in.Graph, shape) })
}

// A compilation compiles a program the first time that it is called.
type compilation = func() (compute.Executable, error)

func compile(devices Group, name string, args []*Buffer, updated int, body Body) *executable {
	d := devices[0]
	g := graph.NewGraph(d.backend, "program")
	in := &Arguments{Graph: g}
	call := Call{Name: name, Devices: len(devices)}
	for i, arg := range args {
		in.nodes = append(in.nodes, graph.Parameter(g, fmt.Sprint("input", i), arg.Shape))
		if i < updated {
			aliasOutput(in.nodes[i], i)
			call.InPlaceBytes += byteSize(arg.Shape)
		}
	}
	var numbers []compute.DeviceNum // none for a program of one device, which any can run
	if len(devices) > 1 {
		for _, d := range devices {
			numbers = append(numbers, d.number)
		}
		Check(builderOf(g).DistributedSPMD(len(devices)))
		Check(builderOf(g).DeviceAssignment(numbers...))
	}
	outputs := body(in)
	if len(in.nodes) > 0 {
		panic(fmt.Errorf("%s leaves %d arguments unread", name, len(in.nodes)))
	}
	program := &executable{call: call}
	for _, result := range outputs[updated:] {
		program.results = append(program.results, result.Shape())
	}
	d.compiled.Add(1)
	text := programText(g, outputs)
	if d.record != nil {
		program.call.StableHLO = text
		return program
	}
	once, _ := d.executables.LoadOrStore(sha256.Sum256(fmt.Append(text, numbers)), sync.OnceValues(builderOf(g).Compile))
	var err error
	if program.Executable, err = once.(compilation)(); err != nil {
		panic(fmt.Errorf("compiling %s: %w", name, err))
	}
	return program
}

func signature(name string, args []*Buffer) string {
	key := []byte(name)
	for _, arg := range args {
		key = append(key, 0, byte(arg.Shape.DType), byte(arg.Shape.Rank()))
		for _, dim := range arg.Shape.Dimensions {
			key = binary.AppendUvarint(key, uint64(dim))
		}
	}
	return string(key)
}

func freeTemporary(buffers []*Buffer) {
	for _, b := range buffers {
		if b.temporary {
			Free(b)
		}
	}
}
