// Package tensorboard writes scalars as TensorBoard's event files: TFRecords of Event messages.
package tensorboard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	wire "google.golang.org/protobuf/encoding/protowire"
)

const prefix = "events.out.tfevents."

// Append adds one step, whose number is its "step", to the events in a folder.
func Append(dir string, metrics map[string]float64) error {
	files := filesIn(dir)
	if len(files) == 0 {
		return Replace(dir, []map[string]float64{metrics})
	}
	file, err := os.OpenFile(files[len(files)-1], os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(record(scalars(metrics)))
	return errors.Join(err, file.Close())
}

// Replace starts the events again. The file gets a new name, since TensorBoard never reads one twice.
func Replace(dir string, steps []map[string]float64) error {
	for _, old := range filesIn(dir) {
		if err := os.Remove(old); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	const fileVersion = 3
	contents := record(wire.AppendString(wire.AppendTag(event(), fileVersion, wire.BytesType), "brain.Event:2"))
	for _, metrics := range steps {
		contents = append(contents, record(scalars(metrics))...)
	}
	now := time.Now()
	name := fmt.Sprintf("%s%d.forage.%09d", prefix, now.Unix(), now.Nanosecond())
	return os.WriteFile(filepath.Join(dir, name), contents, 0o644)
}

func filesIn(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // writing reports what is wrong
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && strings.Contains(entry.Name(), ".forage.") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func event() []byte {
	const wallTime = 1
	seconds := float64(time.Now().UnixMilli()) / 1000
	return wire.AppendFixed64(wire.AppendTag(nil, wallTime, wire.Fixed64Type), math.Float64bits(seconds))
}

func scalars(metrics map[string]float64) []byte {
	const eventStep, eventSummary, summaryValue, valueTag, valueSimple = 2, 5, 1, 1, 2
	var summary []byte
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		if name != "step" {
			value := wire.AppendString(wire.AppendTag(nil, valueTag, wire.BytesType), name)
			value = wire.AppendFixed32(wire.AppendTag(value, valueSimple, wire.Fixed32Type), math.Float32bits(float32(metrics[name])))
			summary = wire.AppendBytes(wire.AppendTag(summary, summaryValue, wire.BytesType), value)
		}
	}
	message := wire.AppendVarint(wire.AppendTag(event(), eventStep, wire.VarintType), uint64(metrics["step"]))
	return wire.AppendBytes(wire.AppendTag(message, eventSummary, wire.BytesType), summary)
}

func record(message []byte) []byte {
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(message)))
	return append(checked(length), checked(message)...)
}

// checked adds TFRecord's masked CRC.
func checked(bytes []byte) []byte {
	sum := crc32.Checksum(bytes, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(bytes, (sum>>15|sum<<17)+0xa282ead8)
}
