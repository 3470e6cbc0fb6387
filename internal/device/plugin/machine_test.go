package plugin

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gomlx/go-xla/installer"
)

// machine is a bare computer, whose package index serves small stand-ins for the pinned wheels.
type machine struct {
	*testing.T
	dir       string
	wheels    map[string][]byte
	downloads atomic.Int32
}

func newMachine(t *testing.T) *machine {
	m := &machine{T: t, dir: t.TempDir(), wheels: map[string][]byte{}}
	for _, variable := range []string{folderVariable, visibleVariable, logLevelVariable, "CUDA_HOME", "XLA_FLAGS", "GOPJRT_CUDA_CHECKS"} {
		t.Setenv(variable, "") // So that it is restored.
		m.must(os.Unsetenv(variable))
	}
	t.Setenv("PATH", m.path("path"))
	t.Setenv("XDG_CACHE_HOME", m.path("cache"))
	swap(t, &deviceFiles, m.path("dev/nvidia[0-9]*"))
	swap(t, &systemToolkit, m.path("cuda"))
	swap(t, &executable, func() (string, error) { return m.path("app/bin/forage"), nil })
	swap(t, &driverLibrary.name, "libc.so.6")
	swap(t, &zlib.name, "libc.so.6")

	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.downloads.Add(1)
		_, _ = w.Write(m.wheels[r.URL.Path[1:]])
	}))
	t.Cleanup(index.Close)
	swap(t, &projectInfo, func(project string) (*installer.PipPackageInfo, error) {
		file := project + "-1.0-any.whl"
		releases := []installer.PipReleaseInfo{{Filename: "for-another-machine.whl"}, {Filename: file, URL: index.URL + "/" + file}}
		return &installer.PipPackageInfo{Releases: map[string][]installer.PipReleaseInfo{"1.0": releases}}, nil
	})

	bundles := []bundle{{Name: "cpu", Arch: runtime.GOARCH, Plugin: "cpu/plugin.so", Wheels: []wheel{m.publish("cpu", "cpu/plugin.so")}}}
	nvidiaFiles := []string{"nvidia/lib/libcudnn.so", "nvidia/bin/ptxas", "nvidia/nvvm/libdevice/libdevice.10.bc", "nvidia/include/cudnn.h"}
	for _, name := range []string{"cuda12", "cuda13"} {
		bundles = append(bundles, bundle{
			Name: name, Arch: runtime.GOARCH, Plugin: name + "/plugin.so", Toolkit: "nvidia", Libraries: []string{"nvidia/lib/libcudnn.so"},
			Wheels: []wheel{
				m.publish(name, name+"/plugin.so"),
				m.publish("nvidia", nvidiaFiles...),
			},
		})
	}
	encoded, err := json.Marshal(bundles)
	m.must(err)
	swap(t, &pins, string(encoded))
	return m
}

func swap[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// publish makes a wheel of empty files.
func (m *machine) publish(project string, names ...string) wheel {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, name := range names {
		_, err := archive.Create(name)
		m.must(err)
	}
	m.must(archive.Close())
	file := project + "-1.0-any.whl"
	m.wheels[file] = data.Bytes()
	return wheel{project, "1.0", file, int64(data.Len()), fmt.Sprintf("%x", sha256.Sum256(data.Bytes()))}
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) write(name, content string) {
	path := m.path(name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	m.must(os.WriteFile(path, []byte(content), 0o755))
}

// program puts a command on the PATH that prints output and exits with status.
func (m *machine) program(name, output string, status int) {
	m.write("path/"+name, fmt.Sprintf("#!/bin/sh\necho '%s'\nexit %d\n", output, status))
}

func (m *machine) bundle(name string) bundle {
	b, err := pinned(name)
	m.must(err)
	return b
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) mustFail(err error, message string) {
	m.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		m.Errorf("got %v, want %q", err, message)
	}
}
