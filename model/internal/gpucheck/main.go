// Gpucheck does the parts of the GPU check that package model's own commands cannot, and prints Markdown as it goes.
// On a CPU it is a rehearsal: the programs for CUDA run at a small size, with a reference in cuDNN's place.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/doubles/mockcudnn"
	"github.com/forage/forage/model"
)

// A check is one run of the program.
type check struct {
	ctx           context.Context
	size          size
	cache, report string // folders

	device  *model.Device
	first   *device.Device
	profile device.Profile
}

var commands = map[string]func(*check) error{
	"parity": (*check).parity, "calls": (*check).recordCalls, "step": (*check).step,
	"constants": (*check).constants, "products": (*check).products,
}

func main() {
	kind := flag.String("device", "cuda", "cuda, or cpu for a rehearsal")
	sizeName := flag.String("size", "", "full, the default on a GPU, or small")
	cache := flag.String("cache", "cache", "a folder for weights and compiled programs")
	report := flag.String("report", "report", "a folder for the files that are to be sent back")
	flag.Parse()
	c := &check{ctx: context.Background(), size: sizes["full"], cache: *cache, report: *report}
	if *sizeName == "small" || *sizeName == "" && *kind == "cpu" {
		c.size = sizes["small"]
	}
	if err := c.run(*kind, flag.Args()); err != nil {
		fmt.Println("\n**FAILED:**", err)
		os.Exit(1)
	}
}

// run goes on after a command has failed, since time on a GPU is dear.
func (c *check) run(kind string, names []string) (err error) {
	if len(names) == 1 && names[0] == "weights" { // for make_fixtures.py
		dir, err := c.weights(c.size.twoLayers())
		fmt.Println(dir)
		return err
	}
	instruments := device.Instruments{StandIn: mockcudnn.StandIn(), Profile: &c.profile, Opened: func(g device.Group) { c.first = g[0] }}
	options := model.DeviceOptions{Kind: kind, ProgramCache: c.cache + "/programs", Progress: os.Stdout}
	if c.device, err = model.OpenDevice(device.WithInstruments(c.ctx, instruments), options); err != nil {
		return err
	}
	for _, name := range names {
		command, start := commands[name], time.Now()
		if command == nil {
			return fmt.Errorf("unknown command %q", name)
		}
		fmt.Printf("\n### %s, on the %s\n\n", name, c.device.Name())
		err = errors.Join(err, c.attempt(command))
		fmt.Printf("\nThat took %.0f s.\n", time.Since(start).Seconds())
	}
	return err
}

func (c *check) attempt(command func(*check) error) (err error) {
	defer device.Catch(&err)
	return command(c)
}

// A loaded is a model, and how it was fitted into the pool.
type loaded struct {
	*model.Model
	pool   model.Pool
	plan   model.Plan
	tenant model.Tenant
}

// load fits a model into the pool, as a run does.
func (c *check) load(dir string, o model.Options, mostSlots int) (l loaded, err error) {
	checkpoint, err := model.Find(c.ctx, dir, nil)
	if err != nil {
		return l, err
	}
	if l.pool, err = c.device.Pool(); err != nil {
		return l, err
	}
	l.tenant = model.Tenant{Architecture: checkpoint.Architecture, Options: o, MostSlots: mostSlots}
	if l.plan, err = model.Fit(l.pool, l.tenant, nil); err != nil {
		return l, err
	}
	l.tenant.Options = l.plan.Options
	l.Model, err = model.Load(c.device, checkpoint, l.plan.Options)
	return l, err
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }
