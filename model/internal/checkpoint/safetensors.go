package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
)

// WeightsFile names a checkpoint's weights when they are not sharded.
const WeightsFile = "model.safetensors"

const (
	metadataKey   = "__metadata__"
	maxHeaderSize = 100 << 20 // the format's own limit
)

var storedTypes = map[string]dtypes.DType{"F32": dtypes.Float32, "F16": dtypes.Float16, "BF16": dtypes.BFloat16}

// A Spec names a tensor and gives its dimensions.
type Spec struct {
	Name string
	Dims []int

	IsPrecise    bool // it stays in float32, whatever the type of the other weights
	IsNotAdapted bool // a new adapter leaves this projection out
	// Draw gives each number before any training. If it is nil, they are drawn as a projection's are.
	Draw func(*rand.Rand) float64
}

// DType returns the tensor's type, among weights of the usual one.
func (s Spec) DType(usual dtypes.DType) dtypes.DType {
	if s.IsPrecise {
		return dtypes.Float32
	}
	return usual
}

// IsAdapted reports whether a new adapter adds to a layer's tensor.
func (s Spec) IsAdapted() bool { return len(s.Dims) == 2 && !s.IsNotAdapted }

// Prefixed returns the spec with a longer name.
func (s Spec) Prefixed(prefix string) Spec {
	s.Name = prefix + s.Name
	return s
}

// Size returns the number of elements.
func (s Spec) Size() int { return shapes.Make(dtypes.Float32, s.Dims...).Size() }

// Tensors is the table of contents of one or more safetensors files.
type Tensors struct {
	Files    []string
	Metadata map[string]string
	origin   string
	entries  map[string]entry
	isNested bool
}

type entry struct {
	Type    string   `json:"dtype"`
	Dims    []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	path    string
}

func (e entry) bytes() int64 { return e.Offsets[1] - e.Offsets[0] }

// OpenWeights reads the headers of the weights in dir, sharded or not.
func OpenWeights(dir string) (*Tensors, error) {
	single := filepath.Join(dir, WeightsFile)
	if _, err := os.Stat(single); err == nil {
		return OpenTensors(single)
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := readJSON(single+".index.json", &index); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s and no index of shards: only safetensors weights can be read", dir, WeightsFile)
	} else if err != nil {
		return nil, err
	}
	t := &Tensors{origin: dir, entries: map[string]entry{}}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		if err := t.add(filepath.Join(dir, shard)); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// OpenTensors reads the header of one file.
func OpenTensors(path string) (*Tensors, error) {
	t := &Tensors{origin: path, entries: map[string]entry{}}
	return t, t.add(path)
}

func (t *Tensors) add(path string) error {
	header, dataStart, fileSize, err := readHeader(path)
	if err != nil {
		return err
	}
	for name, text := range header {
		if name == metadataKey {
			if err := json.Unmarshal(text, &t.Metadata); err != nil {
				return fmt.Errorf("%s: damaged metadata: %w", path, err)
			}
			continue
		}
		e := entry{path: path}
		if err := json.Unmarshal(text, &e); err != nil || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
			return fmt.Errorf("%s: the header's entry for %s is damaged", path, name)
		}
		if e.Offsets[1] > fileSize-dataStart {
			return fmt.Errorf("%s is cut off after %d bytes: fetch or copy it again", path, fileSize)
		}
		e.Offsets = [2]int64{dataStart + e.Offsets[0], dataStart + e.Offsets[1]}
		t.entries[plainName(name)] = e
		t.isNested = t.isNested || strings.Contains(name, nestedPrefix)
	}
	t.Files = append(t.Files, path)
	return nil
}

func readHeader(path string) (header map[string]json.RawMessage, dataStart, fileSize int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var length uint64
	if binary.Read(file, binary.LittleEndian, &length) != nil || length > maxHeaderSize ||
		json.NewDecoder(io.LimitReader(file, int64(length))).Decode(&header) != nil {
		return nil, 0, 0, fmt.Errorf("%s is cut off or is not a safetensors file: fetch or copy it again", path)
	}
	fileSize, err = file.Seek(0, io.SeekEnd)
	return header, 8 + int64(length), fileSize, err
}

// Has reports whether there is a tensor of this name.
func (t *Tensors) Has(name string) bool {
	_, found := t.entries[name]
	return found
}

// Match checks that every spec can be read, and that each other tensor is one to ignore.
func (t *Tensors) Match(specs []Spec, ignore func(name string) bool) error {
	unused := maps.Clone(t.entries)
	for _, spec := range specs {
		if _, _, err := t.find(spec); err != nil {
			return err
		}
		delete(unused, spec.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if ignore == nil || !ignore(name) {
			return fmt.Errorf("%s does not match its config: it has an unexpected tensor %s", t.origin, name)
		}
	}
	return nil
}

func (t *Tensors) find(spec Spec) (entry, shapes.Shape, error) {
	e, found := t.entries[spec.Name]
	dtype, readable := storedTypes[e.Type]
	name := Layout{IsNested: t.isNested}.storedName(spec.Name)
	var err error
	switch {
	case !found:
		err = fmt.Errorf("%s does not match its config: the tensor %s is missing", t.origin, name)
	case !slices.Equal(e.Dims, spec.Dims):
		err = fmt.Errorf("%s does not match its config: %s has shape %v, not %v", e.path, name, e.Dims, spec.Dims)
	case !readable:
		err = fmt.Errorf("%s: %s is stored as %s; only BF16, F16 and F32 can be read", e.path, name, e.Type)
	case e.bytes() != int64(spec.Size()*dtype.Size()):
		err = fmt.Errorf("%s: the header's entry for %s is damaged", e.path, name)
	default:
		return e, shapes.Make(dtype, spec.Dims...), nil
	}
	return e, shapes.Shape{}, err
}

// Read maps one tensor into memory for the duration of use, so that loading a model
// never holds a second copy of it.
func (t *Tensors) Read(spec Spec, use func(raw []byte, shape shapes.Shape)) (err error) {
	e, shape, err := t.find(spec)
	if err != nil {
		return err
	}
	file, err := os.Open(e.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	page := e.Offsets[0] - e.Offsets[0]%int64(os.Getpagesize())
	mapped, err := syscall.Mmap(int(file.Fd()), page, int(e.Offsets[1]-page), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("%s: %w", e.path, err)
	}
	defer func() { err = errors.Join(err, syscall.Munmap(mapped)) }()
	use(mapped[e.Offsets[0]-page:], shape)
	return nil
}
