package device

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
)

// Programs builds and runs the programs of one owner, whose names it tells apart.
// Owners that build the same graph share its compiled form, which lives as long as the device.
type Programs struct {
	Device     *Device
	Kernels    Kernels
	compiled   map[string]*executable
	rehearsing bool
}

// An executable returns the new values of the arguments that it updates, and then its results.
type executable struct {
	compute.Executable
	launch  Launch // with its text only on a described device
	updated int
	results []shapes.Shape
}

// Programs returns an empty set of programs that are built with these kernels.
func (d *Device) Programs(k Kernels) *Programs {
	return &Programs{Device: d, Kernels: k, compiled: map[string]*executable{}}
}

func (p *Programs) run(c *Call, body Body) (results []*Buffer) {
	for _, d := range c.group {
		d.launching.Lock()
		defer d.launching.Unlock()
	}
	defer c.freeTemporary()
	key := c.signature()
	program := p.compiled[key]
	if program == nil {
		program = p.compile(c, body)
		p.compiled[key] = program
	}

	inputs, donated := p.inputsOf(c)
	first, each := c.group[0], program.updated+len(program.results)
	isReal := first.record == nil && !p.rehearsing
	outputs := make([]compute.Buffer, len(c.group)*each)
	start := time.Now()
	if isReal {
		var err error
		if outputs, err = program.Execute(inputs, donated, first.number); err != nil {
			panic(fmt.Errorf("running %s: %w", c.name, err))
		}
	}
	for rank, d := range c.group {
		own := outputs[rank*each:]
		for _, argument := range c.arguments {
			if argument.isUpdated && isReal {
				argument.buffers[rank].data = own[0]
				argument.buffers[rank].isSaved = false
				own = own[1:]
			}
		}
		for i, shape := range program.results {
			results = append(results, d.adopt(own[i], shape))
		}
	}
	if isReal && first.profile.isTiming() {
		Wait(append(c.updatedBuffers(), results...)...)
		first.profile.addRun(c.name, time.Since(start))
	}
	if first.record != nil {
		launch := program.launch
		launch.LiveBytes, launch.IsRehearsal = first.bytes.Load(), p.rehearsing
		first.record(launch)
	}
	return results
}

// inputsOf lists a call's buffers rank after rank, and reloads those that are offloaded.
func (p *Programs) inputsOf(c *Call) (inputs []compute.Buffer, donated []bool) {
	for rank := range c.group {
		for _, argument := range c.arguments {
			b := argument.buffers[rank]
			if b.isOffloaded && !p.rehearsing {
				b.reload()
			}
			inputs = append(inputs, b.data)
			donated = append(donated, argument.isUpdated)
		}
	}
	return inputs, donated
}

// Rehearse compiles the programs that work would run, and runs none: nothing is updated,
// and results read as zeros. Nothing else may use p meanwhile.
func (p *Programs) Rehearse(work func()) {
	p.rehearsing = true
	defer func() { p.rehearsing = false }()
	work()
}

// Zeros makes an array of zeros without a copy from the host.
func (p *Programs) Zeros(shape shapes.Shape) *Buffer {
	return p.Call("zeros " + shape.String()).Eval(func(g *graph.Graph) *graph.Node { return graph.Zeros(g, shape) })
}

// A compilation compiles a program the first time that it is called.
type compilation = func() (compute.Executable, error)

func (p *Programs) compile(c *Call, body Body) *executable {
	d := c.group[0]
	g := graph.NewGraph(d.builder, "program")
	g.AttachState(kernelsKey{}, p.Kernels)
	program := &executable{launch: Launch{Name: c.name, Devices: len(c.group)}}
	for i, argument := range c.arguments {
		shape := argument.buffers[0].Shape
		argument.Node = graph.Parameter(g, fmt.Sprint("input", i), shape)
		program.launch.Arguments = append(program.launch.Arguments, shape)
		if argument.isUpdated {
			aliasOutput(argument.Node, program.updated)
			program.updated++
			program.launch.InPlaceBytes += byteSize(shape)
		}
	}
	var numbers []compute.DeviceNum // none for a program of one device, which any can run
	if len(c.group) > 1 {
		for _, d := range c.group {
			numbers = append(numbers, d.number)
		}
		Check(builderOf(g).DistributedSPMD(len(c.group)))
		Check(builderOf(g).DeviceAssignment(numbers...))
	}

	results := body(g)
	for _, result := range results {
		program.results = append(program.results, result.Shape())
	}
	d.compiled.Add(1)
	text := programText(g, append(c.newValues(), results...))
	if d.record != nil {
		program.launch.StableHLO = text
		return program
	}
	hash := sha256.Sum256(fmt.Append(text, numbers))
	once, _ := d.executables.LoadOrStore(hash, sync.OnceValues(func() (compute.Executable, error) {
		defer d.screen.Start(fmt.Sprintf("Compiling %q", c.name), 0, "").End()
		endProfile := d.profile.beginCompiling(c.name)
		defer endProfile()
		if d.standIn != nil {
			return d.compileForStandIn(text, program.launch.Arguments, numbers)
		}
		return d.store.compile(hash, builderOf(g))
	}))
	var err error
	if program.Executable, err = once.(compilation)(); err != nil {
		panic(fmt.Errorf("compiling %s: %w", c.name, err))
	}
	return program
}

func (c *Call) newValues() (values []*graph.Node) {
	for _, argument := range c.arguments {
		if !argument.isUpdated {
			continue
		}
		if argument.newValue == nil {
			panic(fmt.Errorf("%s sets no new value for an argument of shape %s", c.name, argument.Node.Shape()))
		}
		values = append(values, argument.newValue)
	}
	return values
}
