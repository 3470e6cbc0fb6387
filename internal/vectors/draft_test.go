package vectors

import (
	"context"
	"errors"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/internal/faiss"
	"github.com/forage/forage/internal/passage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quietly(string, int) (done, end func()) { return func() {}, func() {} }

var errStopped = errors.New("stopped")

func atAngle(angle int) []float32 {
	return []float32{float32(math.Cos(float64(angle))), float32(math.Sin(float64(angle)))}
}

// counting encodes a row by its number, cuts each odd one, and fails from some row on.
func counting(encoded *atomic.Int64, failsAt int) Source {
	return Source{
		Passage: func(row int) (passage.Passage, error) { return passage.Passage{Text: strconv.Itoa(row)}, nil },
		Encode: func(_ context.Context, texts []string) (vectors [][]float32, cut int, err error) {
			for _, text := range texts {
				row, _ := strconv.Atoi(strings.TrimLeft(text, " "))
				if row >= failsAt {
					return nil, 0, errStopped
				}
				vectors = append(vectors, atAngle(row))
				cut += row % 2
			}
			encoded.Add(int64(len(texts)))
			return vectors, cut, nil
		},
	}
}

// build encodes 50 rows in chunks of 4, and publishes them unless that fails.
func build(t *testing.T, index, prefix string, from Source) (Encoded, error) {
	d, err := NewDraft(index, Manifest{Encoding: Encoding{PassagePrefix: prefix}, Rows: 50, Width: 2})
	check(t, err)
	defer d.Close()
	encoded, err := d.Encode(t.Context(), from, 4, quietly)
	if err != nil {
		return encoded, err
	}
	check(t, d.Seal(t.Context(), quietly))
	return encoded, d.Publish()
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func TestEncodingGoesOnAfterAKill(t *testing.T) {
	var encoded atomic.Int64
	clean := t.TempDir()
	_, err := build(t, clean, "", counting(&encoded, 50))
	check(t, err)

	index, unfinished := stopped(t, "")
	check(t, os.Truncate(unfinished, 400)) // as a kill in a write leaves it
	encoded.Store(0)
	got, err := build(t, index, "", counting(&encoded, 50))
	check(t, err)
	if got.Cut != 25 || got.Resumed < 20 || int(encoded.Load()) != 50-got.Resumed {
		t.Errorf("got %+v, after encoding %d", got, encoded.Load())
	}
	for _, file := range []string{"flat.faiss", manifestFile} {
		if !slices.Equal(read(t, filepath.Join(In(index), file)), read(t, filepath.Join(In(clean), file))) {
			t.Errorf("%s differs from that of a build in one go", file)
		}
	}
	if left, _ := os.ReadDir(index); len(left) != 1 {
		t.Errorf("the index holds %v", left)
	}
}

// stopped returns an index whose build has failed half way, and the file that it was writing.
func stopped(t *testing.T, prefix string) (index, unfinished string) {
	index = t.TempDir()
	if _, err := build(t, index, prefix, counting(new(atomic.Int64), 30)); !errors.Is(err, errStopped) {
		t.Fatal(err)
	}
	if _, err := ReadManifest(In(index)); !errors.Is(err, ErrNone) {
		t.Errorf("an unfinished build gave %v", err)
	}
	return index, filepath.Join(index, ".unfinished-vectors/encoded/flat.faiss")
}

func TestUnfinishedWorkIsNeverWrittenOver(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		damage func([]byte) []byte
		want   string
	}{
		"of another prefix": {" ", slices.Clone[[]byte], "another encoding"},
		"torn":              {"", func(data []byte) []byte { return data[:60] }, "remove that folder"},
		"changed":           {"", func(data []byte) []byte { return slices.Replace(data, 61, 62, ^data[61]) }, "remove that folder"},
	} {
		index, unfinished := stopped(t, c.prefix)
		left := c.damage(read(t, unfinished))
		check(t, os.WriteFile(unfinished, left, 0o644))
		_, err := build(t, index, "", counting(new(atomic.Int64), 50))
		if err == nil || !strings.Contains(err.Error(), c.want) || !slices.Equal(read(t, unfinished), left) {
			t.Errorf("%s: got %v, or the file has changed", name, err)
		}
		d, err := NewDraft(index, Manifest{Rows: 50, Width: 2})
		check(t, err)
		err = d.Import(t.Context(), Source{}, []string{unfinished})
		d.Close()
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: an import gave %v", name, err)
		}
	}
}

func TestASecondWriterIsRefused(t *testing.T) {
	index := t.TempDir()
	first, err := NewDraft(index, Manifest{})
	check(t, err)
	defer first.Close()
	if _, err := NewDraft(index, Manifest{}); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("got %v", err)
	}
}

func TestAnImportAllowsRoundingButNoOtherPrefix(t *testing.T) {
	for _, c := range []struct {
		cosine    float64
		rows      int // that are turned by so much
		isRefused bool
	}{{0.9998, 50, false}, {0.998, 10, false}, {0.998, 50, true}, {0.98, 1, true}} {
		var numbers []float32
		for row := range 50 {
			vector := complex(atAngle(row)[0], atAngle(row)[1])
			if row < c.rows {
				vector *= complex64(cmplx.Rect(1, math.Acos(c.cosine)))
			}
			numbers = append(numbers, real(vector), imag(vector))
		}
		path := filepath.Join(t.TempDir(), "flat")
		check(t, os.WriteFile(path, append(faiss.Header(50, 2), faiss.Bytes(numbers)...), 0o644))
		d, err := NewDraft(t.TempDir(), Manifest{Rows: 50, Width: 2})
		check(t, err)
		err = d.Import(t.Context(), counting(new(atomic.Int64), 50), []string{path})
		d.Close()
		if (err != nil) != c.isRefused {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestAnImportedVectorMustHaveLength1(t *testing.T) {
	for _, hole := range []float32{0, 0.75, float32(math.NaN())} {
		var encoded atomic.Int64
		from, numbers := counting(&encoded, 50), []float32{}
		for row := range 50 {
			numbers = append(numbers, atAngle(row)...)
		}
		numbers[2*7], numbers[2*7+1] = hole, hole // in no row that is compared
		index, path := t.TempDir(), filepath.Join(t.TempDir(), "flat")
		check(t, os.WriteFile(path, append(faiss.Header(50, 2), faiss.Bytes(numbers)...), 0o644))
		d, err := NewDraft(index, Manifest{Rows: 50, Width: 2, IsCoded: hole == 0})
		check(t, err)
		check(t, d.Import(t.Context(), from, []string{path}))
		err = d.Seal(t.Context(), quietly)
		d.Close()
		left, _ := os.ReadDir(index)
		if err == nil || !strings.Contains(err.Error(), "vector 8 has the length") || len(left) > 0 {
			t.Errorf("got %v, and left %v", err, left)
		}
	}
}

// A Gaussian number keeps 88% of its variance in four levels that are a deviation apart (Max, 1960).
func TestCodesEstimateAProductAsWellAsTheoryAllows(t *testing.T) {
	const width, trials = 203, 2000
	random := rand.New(rand.NewPCG(1, 2))
	around := func(centre []float32) (vector []float32) {
		for _, x := range centre {
			vector = append(vector, x+float32(random.NormFloat64()))
		}
		return vector
	}
	mean := around(slices.Repeat([]float32{3}, width))
	var squaredError float64
	for range trials {
		x, q := around(mean), around(mean)
		want := dot(q, x) - dot(q, mean)
		record := appendCodes(nil, x, mean)
		factors, codes := make([]float32, 2), record[8:]
		copy(faiss.Bytes(factors), record)
		got := float64(factors[1])
		for i := range q {
			code := codes[i%len(codes)] >> (2 * (i / len(codes))) & 3
			got += float64(factors[0]*(q[i]-mean[i])) * (float64(code) - Middle)
		}
		squaredError += (got - want) * (got - want) / (width * trials)
	}
	if want := 1/0.8812 - 1; math.Abs(squaredError/want-1) > 0.1 {
		t.Errorf("the error's variance is %.3f of a product's, want %.3f", squaredError, want)
	}
}

func TestAManifestThatIsNewerOrEditedIsRefused(t *testing.T) {
	index := t.TempDir()
	_, err := build(t, index, "", counting(new(atomic.Int64), 50))
	check(t, err)
	path := filepath.Join(In(index), manifestFile)
	whole := string(read(t, path))
	for want, text := range map[string]string{
		"format version 2": strings.Replace(whole, `"version": 1`, `"version": 2`, 1),
		"the checksum of":  strings.Replace(whole, `"query_prefix": ""`, `"query_prefix": "q"`, 1),
		"are damaged":      whole[:40],
	} {
		check(t, os.WriteFile(path, []byte(text), 0o644))
		if _, err := Open(In(index)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
