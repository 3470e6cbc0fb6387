package model

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/askcudnn"
	"github.com/forage/forage/internal/device/crosscompile"
	"github.com/forage/forage/internal/device/fmha"
)

// A toolchain is XLA's compiler for CUDA and cuDNN, on a machine that has no GPU.
type toolchain struct {
	forage    string // the program
	compilers map[string]*crosscompile.Compiler
	cuDNN     *askcudnn.CuDNN
	compiled  sync.Map
}

var describedCards = []string{"h100", "a100", "rtx4090"}

func TestCUDAWithoutACard(t *testing.T) {
	tools := &toolchain{forage: os.Getenv("FORAGE_TEST_CUDA_COMPILE"), compilers: map[string]*crosscompile.Compiler{}}
	if tools.forage == "" {
		t.Skip("downloads the CUDA compiler: run make cuda-compile")
	}
	var err error
	for _, card := range describedCards {
		tools.compilers[card], err = crosscompile.Open(t.Context(), card, os.Stderr)
		check(t, err)
	}
	workers := min(runtime.GOMAXPROCS(0), 4)
	tools.cuDNN, err = askcudnn.Start(t.Context(), os.Getenv("FORAGE_TEST_CUDNN_PYTHON"), t.TempDir(), workers, os.Stderr)
	check(t, err)
	t.Cleanup(func() {
		fmt.Printf("cuDNN was asked for %d graphs.\n", tools.cuDNN.Graphs())
		check(t, tools.cuDNN.Close())
	})

	for name, test := range map[string]func(*testing.T){
		"refusal": tools.testThatCuDNNRefusesUnevenGroups, "demo": tools.testTheDemosGraphs, "decode": tools.testTheDecodeLoop,
		"gradients": tools.testThatProductsAddTheirGradients, "plans": tools.testPlans, "losses": tools.testEveryLoss,
		"biases": tools.testThatNoWideProductAddsABias,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// A target is a card, and whether XLA is told to be deterministic.
type target struct {
	card            string
	isDeterministic bool
}

// withWorkspaces has cuDNN build a program's graphs, and returns its text with the workspaces that they want.
func (tools *toolchain) withWorkspaces(on target, stablehlo []byte) (text []byte, refusal error) {
	text, err := fmha.WithWorkspaces(stablehlo, func(call fmha.Call) int64 {
		bytes, err := tools.cuDNN.Build(on.card, call, on.isDeterministic)
		if err == nil {
			err = checkWorkspace(on, call, bytes)
		}
		refusal = cmp.Or(refusal, err)
		return bytes
	})
	return text, cmp.Or(err, refusal)
}

func checkWorkspace(on target, call fmha.Call, wanted int64) error {
	if on.isDeterministic && call.IsCausal && call.IsBackward() {
		return nil // which only the check at the start calls
	}
	var planned int64
	if q := call.Q.Dims; call.IsBackward() {
		planned = device.BackwardWorkspace(int64(q[0]), int64(q[2]), int64(call.K.Dims[2]), int64(q[1]), int64(q[3]), on.isDeterministic)
	}
	slack := wanted/50 + mib
	if wanted > planned+slack || wanted < planned-slack && on.card != "h100" {
		return fmt.Errorf("for queries %v and keys %v on %+v, cuDNN wants %d MiB, and a plan counts %d",
			call.Q.Dims, call.K.Dims, on, wanted/mib, planned/mib)
	}
	return nil
}

// askOn has cuDNN build a program's graphs for some of the described cards.
func (tools *toolchain) askOn(t *testing.T, cards []string, isDeterministic bool, call device.Launch) {
	for _, card := range cards {
		if _, err := tools.withWorkspaces(target{card, isDeterministic}, call.StableHLO); err != nil {
			t.Errorf("%s: %v", call.Name, err)
		}
	}
}

// compile does each text once.
func (tools *toolchain) compile(on target, call device.Launch) (crosscompile.Memory, error) {
	text, err := tools.withWorkspaces(on, call.StableHLO)
	if err != nil {
		return crosscompile.Memory{}, err
	}
	once, _ := tools.compiled.LoadOrStore(on.card+string(text), sync.OnceValues(func() (crosscompile.Memory, error) {
		return tools.compilers[on.card].Compile(text, call.Devices)
	}))
	return once.(func() (crosscompile.Memory, error))()
}
