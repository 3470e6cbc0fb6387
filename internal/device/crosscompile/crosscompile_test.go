package crosscompile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func openH100(t *testing.T) *Compiler {
	t.Helper()
	if os.Getenv("FORAGE_TEST_CUDA_COMPILE") != "1" {
		t.Skip("set FORAGE_TEST_CUDA_COMPILE=1 to download the CUDA plugin and run this")
	}
	compiler, err := Open(t.Context(), "h100", os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	return compiler
}

func TestAliasedUpdateIsInPlace(t *testing.T) {
	const update = `
func.func @main(%%cache: tensor<4096x1024xbf16> %s, %%row: tensor<1x1024xbf16>, %%at: tensor<i32>) -> tensor<4096x1024xbf16> {
  %%zero = stablehlo.constant dense<0> : tensor<i32>
  %%new = stablehlo.dynamic_update_slice %%cache, %%row, %%at, %%zero
    : (tensor<4096x1024xbf16>, tensor<1x1024xbf16>, tensor<i32>, tensor<i32>) -> tensor<4096x1024xbf16>
  return %%new : tensor<4096x1024xbf16>
}`
	const cacheBytes = 4096 * 1024 * 2
	compiler := openH100(t)
	for attribute, aliased := range map[string]int64{"": 0, "{tf.aliasing_output = 0 : i32}": cacheBytes} {
		memory, err := compiler.Compile(fmt.Appendf(nil, update, attribute), 1)
		if err != nil {
			t.Fatal(err)
		}
		if memory.Aliased != aliased || memory.Outputs != cacheBytes || memory.Scratch >= cacheBytes {
			t.Errorf("with %q: got %+v, want %d bytes aliased and no copy in scratch", attribute, memory, aliased)
		}
	}
}

func TestBFloat16ProductCompiles(t *testing.T) {
	// The sine is a call into libdevice.
	const product = `
func.func @main(%x: tensor<512x2048xbf16>, %w: tensor<2048x1024xbf16>) -> tensor<512x1024xbf16> {
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<512x2048xbf16>, tensor<2048x1024xbf16>) -> tensor<512x1024xbf16>
  %z = stablehlo.sine %y : tensor<512x1024xbf16>
  return %z : tensor<512x1024xbf16>
}`
	memory, err := openH100(t).Compile([]byte(product), 1)
	if err != nil {
		t.Fatal(err)
	}
	if memory.Arguments != (512+1024)*2048*2 || memory.Outputs != 512*1024*2 {
		t.Errorf("got %+v", memory)
	}
}

func TestBadProgramIsAnError(t *testing.T) {
	_, err := openH100(t).Compile([]byte(`func.func @main() { stablehlo.nonsense }`), 1)
	if err == nil || !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("got %v, want the parser's complaint", err)
	}
}

func TestUnknownCard(t *testing.T) {
	if _, err := Open(t.Context(), "voodoo2", io.Discard); err == nil || !strings.Contains(err.Error(), "use h100") {
		t.Errorf("got %v", err)
	}
}
