// Package crosscompile compiles StableHLO for a GPU that is only described, down to
// machine code. That shows that a program compiles and how much memory it needs,
// but neither what it computes nor how fast.
package crosscompile

import (
	"context"
	"embed"
	"fmt"
	"io"
	"sync"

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
	api         uintptr
	description string
	targets     sync.Map // by the number of cards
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
	if err := initialise(api); err != nil {
		return nil, err
	}
	return &Compiler{api: api, description: string(description)}, nil
}

// Compile compiles the text of a StableHLO module, which so many cards of one machine run together.
func (c *Compiler) Compile(stablehlo []byte, cards int) (Memory, error) {
	once, _ := c.targets.LoadOrStore(cards, sync.OnceValues(func() (target, error) { return newTarget(c.api, c.description, cards) }))
	t, err := once.(func() (target, error))()
	if err != nil {
		return Memory{}, fmt.Errorf("describe the card to XLA: %w", err)
	}
	return t.compile(stablehlo, replicated(cards))
}

// replicated encodes XLA's CompileOptionsProto, whose Go type go-xla keeps internal.
func replicated(cards int) []byte {
	const executableBuildOptions, numReplicas, numPartitions = 3, 4, 5
	build := protowire.AppendVarint(protowire.AppendTag(nil, numReplicas, protowire.VarintType), uint64(cards))
	build = protowire.AppendVarint(protowire.AppendTag(build, numPartitions, protowire.VarintType), 1)
	return protowire.AppendBytes(protowire.AppendTag(nil, executableBuildOptions, protowire.BytesType), build)
}
