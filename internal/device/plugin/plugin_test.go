package plugin

import (
	"os"
	"strings"
	"testing"

	"github.com/gomlx/go-xla/compute/xla"
)

func TestPrepareLoadsTheCPUPlugin(t *testing.T) {
	p, err := Prepare(t.Context(), CPU, os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	backend, err := xla.NewWithOptions(p.Config+",tf32=false", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Finalize()
	if !backend.IsCPU() || backend.IsCUDA() || !strings.HasPrefix(p.Name, "CPU, ") {
		t.Errorf("go-xla takes %+v for CPU: %t, for CUDA: %t", p, backend.IsCPU(), backend.IsCUDA())
	}
}
