package device

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gomlx/compute"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/whole"
)

const (
	// storeVersion is that of an entry's format: the SHA-256 of the program as the plugin serialises it, then the program.
	// It is part of every key. It must also rise with any change to the options that programs are compiled with.
	storeVersion = "1"
	entrySuffix  = ".program"
	// mostStoredBytes is far above what one run needs. Past it, the entries that were used longest ago go.
	mostStoredBytes = 2 << 30
)

// A store keeps compiled programs on disk. An entry is named by a hash of all that it depends on, so none is ever out of date.
type store struct {
	dir      string
	kind     plugin.Kind
	identity string // of the plugin, the hardware and XLA's flags
	tuning   string // the folder of XLA's choices of GPU kernels, if it keeps them
	warn     func(error)
}

// openStore returns nil if dir is empty. It must come before XLA reads its flags.
func openStore(dir string, kind plugin.Kind, identity string, progress io.Writer) (*store, error) {
	if dir == "" {
		return nil, nil
	}
	var once sync.Once
	s := &store{dir: dir, kind: kind, identity: fmt.Sprintln(storeVersion, identity, os.Getenv("XLA_FLAGS"))}
	s.warn = func(err error) {
		once.Do(func() {
			fmt.Fprintf(progress, "Compiled programs cannot be kept in %s, so the next start compiles again: %v\n", dir, err)
		})
	}
	if kind == plugin.CUDA {
		// Programs of other shapes share many of their products, and so XLA's choices of kernels for them.
		s.tuning = filepath.Join(dir, fmt.Sprintf("tuning-%.8x", sha256.Sum256([]byte(s.identity))))
		if err := checkWritable(s.tuning); err != nil { // or XLA would refuse to compile
			s.warn(err)
		} else if err := addFlag("xla_gpu_per_fusion_autotune_cache_dir", strconv.Quote(s.tuning)); err != nil {
			return nil, err
		}
	}
	if err := s.prune(mostStoredBytes); err != nil {
		s.warn(err)
	}
	return s, nil
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	probe, err := os.MkdirTemp(dir, "")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

// compile loads the program whose text has this hash, or else compiles and stores it. A nil store only compiles.
func (s *store) compile(hash [sha256.Size]byte, builder compute.Builder) (executable compute.Executable, err error) {
	if s == nil {
		return builder.Compile()
	}
	path := filepath.Join(s.dir, fmt.Sprintf("%x%s", sha256.Sum256(append(hash[:], s.identity...)), entrySuffix))
	build := func() (err error) {
		executable, err = builder.Compile()
		if err != nil && s.forgetTuning() { // XLA stops at a damaged choice
			executable, err = builder.Compile()
		}
		return err
	}
	err = s.kind.Reuse(readEntry(path), build, func(program []byte, err error) {
		if err == nil {
			sum := sha256.Sum256(program)
			err = whole.Replace(path, append(sum[:], program...))
		}
		if err != nil {
			s.warn(err)
		}
	})
	return executable, err
}

// forgetTuning reports whether there was any.
func (s *store) forgetTuning() bool {
	entries, _ := os.ReadDir(s.tuning) // a folder that is not there has none
	for _, entry := range entries {
		_ = os.RemoveAll(filepath.Join(s.tuning, entry.Name())) // if one stays, the same error comes again
	}
	return len(entries) > 0
}

// readEntry returns nil for an entry that is missing or damaged.
func readEntry(path string) []byte {
	entry, err := os.ReadFile(path)
	if err != nil || len(entry) < sha256.Size {
		return nil
	}
	program := entry[sha256.Size:]
	if sum := sha256.Sum256(program); !bytes.Equal(sum[:], entry[:sha256.Size]) {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // which only decides what is pruned first
	return program
}

// prune removes the entries that were used longest ago, until the rest fit a limit.
func (s *store) prune(limit int64) error {
	names, err := fs.Glob(os.DirFS(s.dir), "*"+entrySuffix)
	var entries []fs.FileInfo
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(s.dir, name)); err == nil { // or another process has just pruned it
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, entry := range entries {
		limit -= entry.Size()
		if limit < 0 {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
