// Package crosscompile compiles StableHLO for a GPU that is only described, down to
// machine code. That shows that a program compiles and how much memory it needs,
// but neither what it computes nor how fast.
package crosscompile

import (
	"context"
	"embed"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/forage/forage/internal/device/plugin"
)

//go:embed cards
var cards embed.FS

// Memory is what a compiled program needs on the device, in bytes.
type Memory struct {
	Arguments int64
	Outputs   int64
	Aliased   int64 // counted in both of the above, but held once
	Scratch   int64
}

// Compiler compiles for one card. It lasts as long as the process, as its plugin does.
type Compiler struct {
	target target
}

// Open returns a compiler for a card, such as "h100". It needs no GPU or driver,
// but downloads the CUDA 13 plugin and its libraries if they are not at hand.
func Open(ctx context.Context, card string, progress io.Writer) (*Compiler, error) {
	description, err := cards.ReadFile("cards/" + card + ".txtpb")
	if err != nil {
		return nil, fmt.Errorf("no description of the card %q: use h100", card)
	}
	api, err := plugin.LoadCompiler(ctx, 13, progress)
	if err != nil {
		return nil, err
	}
	target, err := newTarget(api, string(description))
	if err != nil {
		return nil, fmt.Errorf("describe the %s to XLA: %w", card, err)
	}
	return &Compiler{target}, nil
}

// Compile compiles the text of a StableHLO module.
func (c *Compiler) Compile(stablehlo []byte) (Memory, error) {
	return c.target.compile(stablehlo, singleDevice())
}

// singleDevice encodes XLA's CompileOptionsProto, whose Go type go-xla keeps internal.
func singleDevice() []byte {
	const executableBuildOptions, numReplicas, numPartitions = 3, 4, 5
	var build []byte
	for _, field := range []protowire.Number{numReplicas, numPartitions} {
		build = protowire.AppendVarint(protowire.AppendTag(build, field, protowire.VarintType), 1)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, executableBuildOptions, protowire.BytesType), build)
}
