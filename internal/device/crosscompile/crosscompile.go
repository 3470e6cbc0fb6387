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

	"github.com/forage/forage/internal/device"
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

// Open returns a compiler for h100, a100 or rtx4090. It needs no GPU or driver,
// but downloads the CUDA 13 plugin and its libraries if they are not at hand.
func Open(ctx context.Context, card string, progress io.Writer) (*Compiler, error) {
	description, err := cards.ReadFile("cards/" + card + ".txtpb")
	if err != nil {
		return nil, fmt.Errorf("no description of the card %q: use h100, a100 or rtx4090", card)
	}
	if err := device.AddGPUFlags(); err != nil {
		return nil, err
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
	return c.compile(stablehlo, cards, replicated(cards))
}

// Dump compiles for one card, and has XLA write what it made of the program into a folder.
func (c *Compiler) Dump(stablehlo []byte, dir string) error {
	_, err := c.compile(stablehlo, 1, append(replicated(1), flag("xla_dump_to", dir)...))
	return err
}

func (c *Compiler) compile(stablehlo []byte, cards int, options []byte) (Memory, error) {
	once, _ := c.targets.LoadOrStore(cards, sync.OnceValues(func() (target, error) { return newTarget(c.api, c.description, cards) }))
	t, err := once.(func() (target, error))()
	if err != nil {
		return Memory{}, fmt.Errorf("describe the card to XLA: %w", err)
	}
	return t.compile(stablehlo, options)
}

// These two encode parts of XLA's CompileOptionsProto, whose Go type go-xla keeps internal.

func replicated(cards int) []byte {
	const executableBuildOptions, numReplicas, numPartitions = 3, 4, 5
	build := protowire.AppendVarint(protowire.AppendTag(nil, numReplicas, protowire.VarintType), uint64(cards))
	build = protowire.AppendVarint(protowire.AppendTag(build, numPartitions, protowire.VarintType), 1)
	return bytesField(executableBuildOptions, build)
}

func flag(name, text string) []byte {
	const envOptionOverrides, key, value, stringField = 7, 1, 2, 1
	entry := append(bytesField(key, []byte(name)), bytesField(value, bytesField(stringField, []byte(text)))...)
	return bytesField(envOptionOverrides, entry)
}

func bytesField(number protowire.Number, contents []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), contents)
}
