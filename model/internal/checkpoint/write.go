package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/progress"
)

// WriteTensors writes a safetensors file. The contents function writes the tensors'
// bytes in order, in pieces of any size.
func WriteTensors(path string, specs []Spec, dtype dtypes.DType, metadata map[string]string, contents func(io.Writer) error) error {
	return Layout{}.Write(path, specs, dtype, metadata, contents)
}

// A header lists the tensors of a file that is being written.
type header struct {
	entries map[string]any
	end     int64
}

// add puts a tensor after the others, wherever it lay before.
func (h *header) add(name string, e entry) {
	if h.entries == nil {
		h.entries = map[string]any{}
	}
	e.Offsets = [2]int64{h.end, h.end + e.bytes()}
	h.end = e.Offsets[1]
	h.entries[name] = e
}

func (h *header) addSpec(name string, spec Spec, dtype dtypes.DType) {
	dtype = spec.DType(dtype)
	e := entry{Dims: spec.Dims, Offsets: [2]int64{0, int64(spec.Size() * dtype.Size())}}
	for typeName, stored := range storedTypes {
		if stored == dtype {
			e.Type = typeName
		}
	}
	h.add(name, e)
}

func (h *header) write(path string, metadata map[string]string, contents func(io.Writer) error) (err error) {
	labels := map[string]string{"format": "pt"} // transformers insists on it
	maps.Copy(labels, metadata)
	all := map[string]any{metadataKey: labels}
	maps.Copy(all, h.entries)
	text, err := json.Marshal(all)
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
	writing := progress.Start("Writing "+filepath.Base(path), int(h.end), progress.Bytes)
	defer writing.End()
	if err := contents(io.MultiWriter(file, writing)); err != nil {
		return err
	}
	return file.Sync()
}
