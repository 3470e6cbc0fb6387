package vectors

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/internal/faiss"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quietly(string, int) (done, end func()) { return func() {}, func() {} }

var errStopped = errors.New("stopped")

// counting encodes a row as its number and its text's length, cuts each odd one, and fails from some row on.
func counting(encoded *atomic.Int64, failsAt int) Source {
	return Source{
		Passage: func(row int) (title, text string, err error) { return "", strconv.Itoa(row), nil },
		Encode: func(_ context.Context, texts []string) (vectors [][]float32, cut int, err error) {
			for _, text := range texts {
				row, _ := strconv.Atoi(strings.TrimLeft(text, " "))
				if row >= failsAt {
					return nil, 0, errStopped
				}
				vectors = append(vectors, []float32{float32(row), float32(len(text))})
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

func TestEncodingGoesOnFromWhatIsItsOwnAndWhole(t *testing.T) {
	var encoded atomic.Int64
	clean := t.TempDir()
	_, err := build(t, clean, "", counting(&encoded, 50))
	check(t, err)
	for name, c := range map[string]struct {
		prefix  string
		size    int64 // to which the unfinished file is set
		resumes bool
	}{"killed in a write": {"", 400, true}, "torn": {"", 60, false}, "of another prefix": {" ", 400, false}} {
		index := t.TempDir()
		if _, err := build(t, index, c.prefix, counting(&encoded, 30)); !errors.Is(err, errStopped) {
			t.Fatal(err)
		}
		if _, err := ReadManifest(In(index)); !errors.Is(err, ErrNone) {
			t.Errorf("%s: an unfinished build gave %v", name, err)
		}
		check(t, os.Truncate(filepath.Join(index, ".unfinished-vectors/encoded/flat.faiss"), c.size))
		encoded.Store(0)
		got, err := build(t, index, "", counting(&encoded, 50))
		check(t, err)
		if got.Cut != 25 || got.Resumed >= 20 != c.resumes || int(encoded.Load()) != 50-got.Resumed {
			t.Errorf("%s: got %+v, after encoding %d", name, got, encoded.Load())
		}
		for _, file := range []string{"flat.faiss", manifestFile} {
			if !slices.Equal(read(t, filepath.Join(In(index), file)), read(t, filepath.Join(In(clean), file))) {
				t.Errorf("%s: %s differs from that of a build in one go", name, file)
			}
		}
		if left, _ := os.ReadDir(index); len(left) != 1 {
			t.Errorf("%s: the index holds %v", name, left)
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

func TestAHoleInAnImportedFileIsFound(t *testing.T) {
	for _, hole := range []float32{0, float32(math.NaN())} {
		var encoded atomic.Int64
		from, numbers := counting(&encoded, 50), []float32{}
		for row := range 50 {
			numbers = append(numbers, float32(row), float32(len(strconv.Itoa(row))))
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
		if err == nil || !strings.Contains(err.Error(), "vector 8 is all zeros or is not finite") || len(left) > 0 {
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
