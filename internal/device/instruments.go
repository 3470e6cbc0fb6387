package device

import (
	"context"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device/plugin"
)

// Instruments are for checks of the GPU's path. They travel in the context that devices are opened with,
// so that a check can use package model just as a run does.
type Instruments struct {
	StandIn *StandIn
	Profile *Profile
	Opened  func(Group)
}

// A StandIn makes CPU devices pose as GPUs. Their programs are built as for CUDA, rewritten, and run by the CPU plugin.
type StandIn struct {
	Rewrite   func(stablehlo []byte) ([]byte, error)
	PoolBytes int64
}

type instrumentsKey struct{}

// WithInstruments returns a context under which OpenGroup uses them.
func WithInstruments(ctx context.Context, i Instruments) context.Context {
	return context.WithValue(ctx, instrumentsKey{}, i)
}

func instrumentsOf(ctx context.Context) Instruments {
	i, _ := ctx.Value(instrumentsKey{}).(Instruments)
	return i
}

func (g Group) poseAsGPUs(standIn *StandIn) {
	g[0].builder = absentBackend(len(g))
	g[0].standIn = standIn
	for _, d := range g {
		d.Kind, d.Name, d.PoolBytes = plugin.CUDA, "stand-in for a GPU", standIn.PoolBytes
	}
}

func (c *client) compileForStandIn(text []byte, arguments []shapes.Shape, devices []compute.DeviceNum) (compute.Executable, error) {
	text, err := c.standIn.Rewrite(text)
	if err != nil {
		return nil, err
	}
	return compileText(c.backend, text, arguments, devices)
}
