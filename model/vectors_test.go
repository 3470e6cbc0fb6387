package model

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/vectors"
)

// drawVectors gives them a long common part, as an encoder's have.
func drawVectors(seed uint64, count, width int) (drawn [][]float32) {
	random := rand.New(rand.NewPCG(seed, 1))
	for range count {
		vector := make([]float32, width)
		for i := range vector {
			vector[i] = float32(random.NormFloat64() + 1.5*float64(i%3-1))
		}
		length := float32(lengthOf(vector))
		for i := range vector {
			vector[i] /= length
		}
		drawn = append(drawn, vector)
	}
	return drawn
}

// storeVectors returns their folder.
func storeVectors(t *testing.T, rows [][]float32, isCoded bool) string {
	index := t.TempDir()
	draft, err := vectors.NewDraft(index, vectors.Manifest{Rows: len(rows), Width: len(rows[0]), IsCoded: isCoded})
	check(t, err)
	defer draft.Close()
	source := vectors.Source{
		Passage: func(row int) (passage.Passage, error) { return passage.Passage{Text: strconv.Itoa(row)}, nil },
		Encode: func(_ context.Context, texts []string) ([][]float32, int, error) {
			first, err := strconv.Atoi(texts[0])
			return rows[first:][:len(texts)], 0, err
		},
	}
	quietly := func(string, int) (done, end func()) { return func() {}, func() {} }
	_, err = draft.Encode(t.Context(), source, 50000, quietly)
	check(t, err)
	check(t, draft.Seal(t.Context(), quietly))
	check(t, draft.Publish())
	return vectors.In(index)
}

func openVectors(t *testing.T, d *Device, dir, kernels string) *Vectors {
	v, err := LoadVectors(t.Context(), d, dir, kernels)
	check(t, err)
	t.Cleanup(v.Close)
	return v
}

// byBruteForce keeps the best top.
func byBruteForce(rows, queries [][]float32, top int) (found [][]Neighbour) {
	for _, query := range queries {
		var best []Neighbour
		for row, vector := range rows {
			n := Neighbour{Row: row}
			for i, x := range query {
				n.Score += float64(x) * float64(vector[i])
			}
			if len(best) < top || n.Score > best[top-1].Score {
				best = append(best, n)
				slices.SortStableFunc(best, func(a, b Neighbour) int { return cmp.Compare(b.Score, a.Score) })
				best = best[:min(top, len(best))]
			}
		}
		found = append(found, best)
	}
	return found
}

func nearest(t *testing.T, v *Vectors, queries [][]float32, top int) [][]Neighbour {
	found, err := v.Nearest(t.Context(), queries, top)
	check(t, err)
	return found
}

func areAlike(a, b [][]Neighbour) bool { return slices.EqualFunc(a, b, slices.Equal) }

func TestTheExactScanMissesNothing(t *testing.T) {
	for _, count := range []int{1, 21, 33001} {
		rows, queries := drawVectors(1, count, 19), drawVectors(2, 259, 19)
		for i := range 12 { // neighbours that share a bin, and ties that do not
			rows[(100+i)%count], rows[(1000*i+7)%count] = queries[0], queries[1]
		}
		for i := range queries[2] { // which scores every row below the padding
			queries[2][i] = float32(1 - i%3)
		}
		dir, want := storeVectors(t, rows, false), byBruteForce(rows, queries, 10)
		eachKernels(t, strconv.Itoa(count), func(t *testing.T, kernels string) {
			if !areAlike(nearest(t, openVectors(t, testDevices(t, 2, false), dir, kernels), queries, 10), want) {
				t.Error("the hits are not those of brute force")
			}
		})
	}
}

func TestCodesFindNearlyAllAndScoreExactly(t *testing.T) {
	rows, queries := drawVectors(1, 70001, 75), drawVectors(2, 70, 75)
	for i := range 3 { // one article's passages, in the tile that is mostly padding
		rows[len(rows)-1-i] = queries[0]
	}
	for _, query := range queries[35:] { // whose numbers are then far from summing to 0
		for i := range query {
			query[i] += 0.1
		}
	}
	dir, want := storeVectors(t, rows, true), byBruteForce(rows, queries, 3)
	tuned := openVectors(t, testDevice(t, false), dir, "auto")
	got := nearest(t, tuned, queries, 3)
	missed := 0
	for i := range want {
		missed += len(slices.DeleteFunc(slices.Clone(want[i]), func(n Neighbour) bool { return slices.Contains(got[i], n) }))
	}
	t.Logf("missed %d of %d", missed, 3*len(queries))
	// Noise that is alike in all directions is the codes' worst case: by the normal distribution, 64 candidates miss 3%.
	if missed > 10 || !slices.Equal(got[0], want[0]) {
		t.Errorf("missed %d of %d, and the first query found %v", missed, 3*len(queries), got[0])
	}
	if exact, err := tuned.ExactlyNearest(t.Context(), queries, 3); err != nil || !areAlike(exact, want) {
		t.Errorf("the exact scan of a store with codes is not brute force: %v", err)
	}
	if alone := nearest(t, tuned, queries[5:6], 3); !areAlike(alone, got[5:6]) {
		t.Errorf("a query finds %v alone, and %v among others", alone, got[5])
	}
	for name, other := range map[string]*Vectors{
		"the portable kernels, on two devices": openVectors(t, testDevices(t, 2, false), dir, "portable"),
		"a GPU's programs":                     openVectors(t, openStandIns(t, 1, slices.Clone), dir, "auto"),
	} {
		if !areAlike(nearest(t, other, queries, 3), got) {
			t.Errorf("%s find other hits", name)
		}
	}
}

func TestAFewCodedVectorsAreAllFound(t *testing.T) {
	for _, count := range []int{1, 5} {
		rows, queries := drawVectors(1, count, 3), drawVectors(2, 2, 3)
		got := nearest(t, openVectors(t, testDevice(t, false), storeVectors(t, rows, true), "auto"), queries, 1000)
		if !areAlike(got, byBruteForce(rows, queries, 1000)) {
			t.Errorf("among %d vectors, found %v", count, got)
		}
	}
}

func TestDamagedVectorsAreRefusedAndLeaveNoBuffer(t *testing.T) {
	d := testDevice(t, false)
	before := d.group[0].Usage().Buffers
	flip := func(data []byte) []byte {
		data[len(data)/2+200] ^= 1
		return data
	}
	shorten := func(data []byte) []byte { return data[:len(data)-1] }
	for _, c := range []struct {
		isCoded    bool
		file, want string
		damage     func([]byte) []byte
	}{
		{false, "flat.faiss", "the checksum of", flip}, {true, "flat.faiss", "cut off", shorten},
		{true, "codes.bin", "the checksum of codes.bin", flip}, {true, "codes.bin", "reading codes.bin", shorten},
		{true, "flat.faiss", "has changed", func(data []byte) []byte { return append(shorten(data), 1) }},
	} {
		path := filepath.Join(storeVectors(t, drawVectors(1, 20000, 8), c.isCoded), c.file)
		data, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, c.damage(data), 0o644))
		_, err = LoadVectors(t.Context(), d, filepath.Dir(path), "auto")
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "are damaged") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if left := d.group[0].Usage().Buffers - before; left != 0 {
		t.Errorf("%d buffers are left", left)
	}
}
