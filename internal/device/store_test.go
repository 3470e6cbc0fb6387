package device

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/plugin"
)

// times multiplies 7 by a factor in a device of its own, as a new process would. It also returns any warning.
func times(t *testing.T, dir string, factor int) (product int32, warning string) {
	t.Helper()
	var progress strings.Builder
	g, err := OpenGroup(t.Context(), plugin.CPU, Options{Cache: dir, Progress: &progress})
	if err != nil {
		t.Fatal(err)
	}
	defer g[0].Close()
	call := g[0].Programs(Kernels{}).Call("times")
	x := call.Read(Upload(g[0], []int32{7}).Once())
	return Take[int32](call.Eval(func(*graph.Graph) *graph.Node { return graph.MulScalar(x.Node, factor) }))[0], progress.String()
}

func entriesOf(dir string) []string {
	names, _ := fs.Glob(os.DirFS(dir), "*"+entrySuffix)
	return names
}

// storeOne returns the path and the contents of the entry that one program leaves in an empty folder.
func storeOne(t *testing.T, factor int) (path string, entry []byte) {
	dir := t.TempDir()
	if got, warning := times(t, dir, factor); got != int32(7*factor) || warning != "" || len(entriesOf(dir)) != 1 {
		t.Fatalf("got %d, %q and the entries %v", got, warning, entriesOf(dir))
	}
	path = filepath.Join(dir, entriesOf(dir)[0])
	return path, must(os.ReadFile(path))
}

func TestAStoredProgramIsLoadedAndNotCompiled(t *testing.T) {
	path, _ := storeOne(t, 2)
	_, triple := storeOne(t, 3)
	Check(os.WriteFile(path, triple, 0o644))
	if got, _ := times(t, filepath.Dir(path), 2); got != 21 {
		t.Errorf("got %d, so the entry was not what ran", got)
	}
}

func TestAnEntryIsOnlyForItsOwnProgramAndFlags(t *testing.T) {
	path, _ := storeOne(t, 2)
	dir := filepath.Dir(path)
	if got, _ := times(t, dir, 3); got != 21 || len(entriesOf(dir)) != 2 {
		t.Errorf("another program of the same name gave %d, and the entries %v", got, entriesOf(dir))
	}
	t.Setenv("XLA_FLAGS", os.Getenv("XLA_FLAGS")+" --xla_cpu_enable_fast_math=false")
	times(t, dir, 2)
	if len(entriesOf(dir)) != 3 {
		t.Errorf("other flags left the entries %v", entriesOf(dir))
	}
}

// A deterministic run differs in its flags, and must not get the kernels that another run chose by their speed.
func TestTuningIsOnlyForItsOwnFlags(t *testing.T) {
	dir := t.TempDir()
	tuningFor := func(flags string) string {
		t.Setenv("XLA_FLAGS", flags)
		return must(openStore(dir, plugin.CUDA, "a card", os.Stderr)).tuning
	}
	plain, again, deterministic := tuningFor(""), tuningFor(""), tuningFor("--xla_gpu_deterministic_ops=true")
	if plain != again || plain == deterministic {
		t.Errorf("the folders are %s, %s and %s", plain, again, deterministic)
	}
}

func TestADamagedEntryIsCompiledAgain(t *testing.T) {
	path, whole := storeOne(t, 2)
	flipped, nonsense := bytes.Clone(whole), []byte("no program at all")
	flipped[len(flipped)/2] ^= 1
	sum := sha256.Sum256(nonsense)
	for name, damaged := range map[string][]byte{
		"empty": nil, "cut short": whole[:len(whole)/2], "one bit off": flipped, "refused by the plugin": append(sum[:], nonsense...),
	} {
		Check(os.WriteFile(path, damaged, 0o644))
		if got, warning := times(t, filepath.Dir(path), 2); got != 14 || warning != "" {
			t.Errorf("%s: got %d and %q", name, got, warning)
		}
		if bytes.Equal(must(os.ReadFile(path)), damaged) || readEntry(path) == nil {
			t.Errorf("%s: the entry was not replaced", name)
		}
	}
}

func TestAFolderThatCannotBeWrittenCostsOnlyAWarning(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	Check(os.WriteFile(file, nil, 0o644))
	if got, warning := times(t, filepath.Join(file, "programs"), 2); got != 14 || !strings.Contains(warning, "cannot be kept in "+file) {
		t.Errorf("got %d and %q", got, warning)
	}
}

func TestTheEntriesUsedLongestAgoArePruned(t *testing.T) {
	path, entry := storeOne(t, 2)
	dir := filepath.Dir(path)
	ages := map[string]time.Duration{filepath.Base(path): 3, "old" + entrySuffix: 2, "new" + entrySuffix: 1, "notes.txt": 9}
	for name, age := range ages {
		Check(os.WriteFile(filepath.Join(dir, name), entry, 0o644))
		Check(os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age*time.Hour)))
	}
	times(t, dir, 2) // which makes the oldest the newest
	Check((&store{dir: dir}).prune(int64(2 * len(entry))))
	if _, err := os.Stat(filepath.Join(dir, "old"+entrySuffix)); err == nil || len(must(os.ReadDir(dir))) != 3 {
		t.Errorf("left %v", must(os.ReadDir(dir)))
	}
}
