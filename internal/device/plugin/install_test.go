package plugin

import (
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

func TestInstallFillsOneFolderFromTheCache(t *testing.T) {
	m := newMachine(t)
	m.install(CUDA, 0, "first")
	m.install(CUDA, 13, "second")
	m.install(CPU, 0, "second")
	if n := m.downloads.Load(); n != 3 {
		t.Errorf("made %d downloads of 3 wheels", n)
	}
	if root := m.path("second"); !m.bundle("cpu").in(root) || !m.bundle("cuda13").in(root) {
		t.Error("the folder does not hold both plugins")
	}
	if info, err := os.Stat(m.path("second/nvidia/bin/ptxas")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("ptxas cannot be run (%v)", err)
	}
	if exists(m.path("second/nvidia/include")) {
		t.Error("headers were unpacked")
	}
	m.mustFail(Install(t.Context(), CUDA, 12, m.path("second"), io.Discard), "holds the plugin for CUDA 13")
	m.mustFail(Install(t.Context(), CUDA, 11, m.path("third"), io.Discard), "use 12 or 13")
}

func TestFailedFetchLeavesNoPluginAndIsContinued(t *testing.T) {
	m := newMachine(t)
	b := m.bundle("cuda13")
	slices.Reverse(m.wheels[b.Wheels[1].File])
	_, err := b.fetch(t.Context(), io.Discard)
	m.mustFail(err, "SHA-256")
	m.expectCUDA(13, "cuda13", "")

	slices.Reverse(m.wheels[b.Wheels[1].File])
	root, err := b.fetch(t.Context(), io.Discard)
	m.must(err)
	m.expectCUDA(13, "cuda13", root)
	if n := m.downloads.Load(); n != 3 {
		t.Errorf("made %d downloads, want the first wheel once and the second twice", n)
	}
	if left, _ := filepath.Glob(root + ".*"); !slices.Equal(left, []string{root + ".lock"}) {
		t.Errorf("left %q behind", left)
	}
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	m := newMachine(t)
	b := m.bundle("cpu")
	var fetches sync.WaitGroup
	for range 4 {
		fetches.Go(func() {
			if root, err := b.fetch(t.Context(), io.Discard); err != nil || !b.in(root) {
				t.Errorf("got %q, %v", root, err)
			}
		})
	}
	fetches.Wait()
	if n := m.downloads.Load(); n != 1 {
		t.Errorf("made %d downloads", n)
	}
}

// This pins the way that absolute learns the index's address from go-xla.
func TestRelativeLinkIsResolvedAgainstTheIndex(t *testing.T) {
	link, err := absolute("../../files/a.whl", "project")
	if err != nil {
		t.Fatal(err)
	}
	if u, err := url.Parse(link); err != nil || u.Scheme != "https" || u.Host == "" || u.Path != "/files/a.whl" {
		t.Errorf("got %s", link)
	}
}
