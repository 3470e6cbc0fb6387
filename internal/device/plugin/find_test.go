package plugin

import (
	"errors"
	"io"
	"os"
	"testing"
)

func (m *machine) expectCUDA(major int, name, root string) {
	m.Helper()
	if b, got, err := findCUDA(m.Context(), major); b.Name != name || got != root {
		m.Errorf("for CUDA %d found %s in %q (%v), want %s in %q", major, b.Name, got, err, name, root)
	}
}

func (m *machine) install(kind Kind, major int, dir string) {
	m.Helper()
	m.must(Install(m.Context(), kind, major, m.path(dir), io.Discard))
}

func TestSearchOrder(t *testing.T) {
	m := newMachine(t)
	if _, err := m.bundle("cuda13").find(t.Context()); !errors.Is(err, errNotFetched) {
		t.Errorf("on a bare machine: %v", err)
	}
	m.install(CUDA, 13, "site")
	m.write("site/cuda13-1.0.dist-info/METADATA", "")
	m.program("python3", m.path("elsewhere")+"\n"+m.path("site"), 0)
	cache, err := m.bundle("cuda13").cacheRoot()
	m.must(err)
	m.install(CUDA, 13, "app/bin/lib")
	m.install(CUDA, 13, "app/lib/forage")
	m.install(CUDA, 13, "offline")

	t.Setenv(folderVariable, m.path("offline"))
	m.expectCUDA(13, "cuda13", m.path("offline"))
	t.Setenv(folderVariable, "")
	for _, root := range []string{m.path("app/lib/forage"), m.path("app/bin/lib"), cache, m.path("site")} {
		m.expectCUDA(13, "cuda13", root)
		m.must(os.RemoveAll(root))
	}
}

func TestNamedFolderNeverDownloads(t *testing.T) {
	m := newMachine(t)
	t.Setenv(folderVariable, m.path("empty"))
	_, err := Prepare(t.Context(), CPU, 1, io.Discard)
	m.mustFail(err, "--install "+m.path("empty")+" --device cpu")
	m.program("nvidia-smi", h100, 0)
	_, err = Prepare(t.Context(), CUDA, 1, io.Discard)
	m.mustFail(err, "--device cuda --cuda 13")
	if n := m.downloads.Load(); n != 0 {
		t.Errorf("made %d downloads", n)
	}
}

func TestNewDriverRunsOldRelease(t *testing.T) {
	m := newMachine(t)
	m.install(CUDA, 12, "twelve")
	m.install(CUDA, 13, "thirteen")
	t.Setenv(folderVariable, m.path("twelve"))
	m.expectCUDA(13, "cuda12", m.path("twelve"))
	t.Setenv(folderVariable, m.path("thirteen"))
	m.expectCUDA(12, "cuda12", "")
}

func TestPipInstallationMustBePinnedAndWhole(t *testing.T) {
	m := newMachine(t)
	m.program("python3", m.path("site"), 0)
	files := []string{
		"site/cuda13/plugin.so", "site/cuda13-1.0.dist-info", "site/nvidia/lib/libcudnn.so",
		"cuda/bin/ptxas", "cuda/nvvm/libdevice/libdevice.10.bc",
	}
	for _, name := range files {
		m.write(name, "")
	}
	m.expectCUDA(13, "cuda13", m.path("site"))
	for _, name := range files {
		m.must(os.Remove(m.path(name)))
		m.expectCUDA(13, "cuda13", "")
		m.write(name, "")
	}
}
