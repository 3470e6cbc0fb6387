package device

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Profile adds up the time that programs take, by name. One that is nil does nothing.
type Profile struct {
	// IsTiming makes the host wait for every program, so that its runs can be timed.
	IsTiming atomic.Bool

	mutex sync.Mutex
	costs map[string]Cost
}

// A Cost is what the programs of one name have taken. Each shape is compiled once.
type Cost struct {
	Name               string
	Shapes, Runs       int
	Compiling, Running time.Duration
}

// Costs lists the programs, with those that ran longest first.
func (p *Profile) Costs() []Cost {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.SortedFunc(maps.Values(p.costs), func(a, b Cost) int {
		return cmp.Or(cmp.Compare(b.Running, a.Running), cmp.Compare(b.Compiling, a.Compiling))
	})
}

func (p *Profile) isTiming() bool { return p != nil && p.IsTiming.Load() }

func (p *Profile) addRun(name string, took time.Duration) {
	p.add(Cost{Name: name, Runs: 1, Running: took})
}

// beginCompiling returns the function to call when the program is compiled.
func (p *Profile) beginCompiling(name string) (end func()) {
	start := time.Now()
	return func() { p.add(Cost{Name: name, Shapes: 1, Compiling: time.Since(start)}) }
}

func (p *Profile) add(more Cost) {
	if p == nil {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.costs == nil {
		p.costs = map[string]Cost{}
	}
	c := p.costs[more.Name]
	c.Name = more.Name
	c.Shapes += more.Shapes
	c.Runs += more.Runs
	c.Compiling += more.Compiling
	c.Running += more.Running
	p.costs[more.Name] = c
}
