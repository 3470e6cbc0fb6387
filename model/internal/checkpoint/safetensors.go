package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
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
}

// Size returns the number of elements.
func (s Spec) Size() int { return shapes.Make(dtypes.Float32, s.Dims...).Size() }

// Tensors is the table of contents of one or more safetensors files.
type Tensors struct {
	Files    []string
	Metadata map[string]string
	origin   string
	entries  map[string]entry
}

type entry struct {
	Type    string   `json:"dtype"`
	Dims    []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	path    string
}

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
		t.entries[strings.ReplaceAll(name, "_orig_mod.", "")] = e // which torch.compile puts into names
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
	var err error
	switch {
	case !found:
		err = fmt.Errorf("%s does not match its config: the tensor %s is missing", t.origin, spec.Name)
	case !slices.Equal(e.Dims, spec.Dims):
		err = fmt.Errorf("%s does not match its config: %s has shape %v, not %v", e.path, spec.Name, e.Dims, spec.Dims)
	case !readable:
		err = fmt.Errorf("%s: %s is stored as %s; only BF16, F16 and F32 can be read", e.path, spec.Name, e.Type)
	case e.Offsets[1]-e.Offsets[0] != int64(spec.Size()*dtype.Size()):
		err = fmt.Errorf("%s: the header's entry for %s is damaged", e.path, spec.Name)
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

// WriteTensors writes a safetensors file. The contents function writes the tensors'
// bytes in order, in pieces of any size.
func WriteTensors(path string, specs []Spec, dtype dtypes.DType, metadata map[string]string, contents func(io.Writer) error) (err error) {
	labels := map[string]string{"format": "pt"} // transformers insists on it
	maps.Copy(labels, metadata)
	header := map[string]any{metadataKey: labels}
	var typeName string
	for name, stored := range storedTypes {
		if stored == dtype {
			typeName = name
		}
	}
	var end int64
	for _, spec := range specs {
		start := end
		end += int64(spec.Size() * dtype.Size())
		header[spec.Name] = entry{Type: typeName, Dims: spec.Dims, Offsets: [2]int64{start, end}}
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	if err := contents(file); err != nil {
		return err
	}
	return file.Sync()
}
