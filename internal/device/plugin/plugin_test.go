package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gomlx/go-xla/compute/xla"
)

func TestRealCPUPluginLoadsFromAMisleadingPath(t *testing.T) {
	b, err := pinned(string(CPU))
	if err != nil {
		t.Fatal(err)
	}
	root, err := b.find(t.Context())
	if err != nil {
		if root, err = b.fetch(t.Context(), os.Stderr); err != nil {
			t.Fatal(err)
		}
	}
	home := filepath.Join(t.TempDir(), "barracuda, nvidia")
	if err := os.Symlink(root, home); err != nil {
		t.Fatal(err)
	}
	t.Setenv(folderVariable, home)

	p, err := Prepare(t.Context(), CPU, 1, os.Stderr)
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

func TestCUDAEnvironmentKeepsTheUsersSettings(t *testing.T) {
	m := newMachine(t)
	for _, c := range []struct{ flags, level, wantFlags, wantLevel string }{
		{"", "3", `--xla_gpu_cuda_data_dir="/my cuda"`, "2"},
		{"--xla_dump_to=d", "0", `--xla_dump_to=d --xla_gpu_cuda_data_dir="/my cuda"`, "0"},
		{"--xla_gpu_cuda_data_dir=/mine", "", "--xla_gpu_cuda_data_dir=/mine", "2"},
	} {
		t.Setenv("XLA_FLAGS", c.flags)
		t.Setenv(logLevelVariable, c.level)
		m.must(setCUDAEnvironment("/my cuda"))
		if flags, level := os.Getenv("XLA_FLAGS"), os.Getenv(logLevelVariable); flags != c.wantFlags || level != c.wantLevel {
			t.Errorf("%+v: got %s at level %s", c, flags, level)
		}
	}
}
