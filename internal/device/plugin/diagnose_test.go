package plugin

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// expectCheck looks for a finding. An empty fix must be empty.
func (m *machine) expectCheck(name, found, fix string) {
	m.Helper()
	checks := Diagnose()
	if !slices.ContainsFunc(checks, func(c Check) bool {
		return c.Name == name && strings.Contains(c.Found, found) && strings.Contains(c.Fix, fix) && (c.Fix == "") == (fix == "")
	}) {
		m.Errorf("no %q among %q", Check{name, found, fix}, checks)
	}
}

func TestDiagnoseDownloadsNothing(t *testing.T) {
	m := newMachine(t)
	m.expectCheck("CPU plugin", "not downloaded yet", "")
	m.expectCheck("GPU", "no NVIDIA GPU", "")
	m.program("nvidia-smi", "Driver/library version mismatch", 18)
	m.expectCheck("GPU", "mismatch", "reboot")
	m.program("nvidia-smi", a100, 0)
	m.expectCheck("driver", "535.104.05, for CUDA 12", "")
	m.expectCheck("CUDA plugin", "not downloaded yet", "")
	swap(t, &zlib.name, "libabsent.so")
	m.expectCheck("zlib", "libabsent.so", "zlib1g")
	if n := m.downloads.Load(); n != 0 {
		t.Errorf("made %d downloads", n)
	}
}

func TestDiagnoseNamesDamage(t *testing.T) {
	m := newMachine(t)
	m.program("nvidia-smi", h100, 0)
	m.install(CUDA, 13, "offline") // Its libraries are empty files.
	m.expectCheck("CUDA plugin", "plugin.so", "downloaded again")

	t.Setenv(folderVariable, m.path("offline"))
	m.expectCheck("CPU plugin", folderVariable, "--device cpu")
	m.expectCheck("CUDA libraries", "libcudnn.so", "--install "+m.path("offline"))
	m.expectCheck("ptxas and libdevice", m.path("offline/nvidia"), "")
	m.must(os.Remove(m.path("offline/nvidia/bin/ptxas")))
	m.expectCheck("ptxas and libdevice", "lacks ptxas", "--cuda 13")
}
