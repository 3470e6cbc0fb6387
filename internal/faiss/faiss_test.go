package faiss

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// written is FAISS's own file, of 150 vectors of 40 numbers.
func written(t *testing.T) (file []byte) {
	for _, name := range []string{"part_aa", "part_ab"} {
		part, err := os.ReadFile(filepath.Join("../../model/testdata/flat-index", name))
		if err != nil {
			t.Fatal(err)
		}
		file = append(file, part...)
	}
	return file
}

func open(t *testing.T, parts ...[]byte) (*Flat, error) {
	var paths []string
	for i, part := range parts {
		paths = append(paths, filepath.Join(t.TempDir(), strconv.Itoa(i)))
		if err := os.WriteFile(paths[i], part, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Open(paths...)
}

func TestTheHeaderIsFAISSs(t *testing.T) {
	if got, want := Header(150, 40), written(t)[:HeaderSize]; !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestAFileMayBeSplitAtAnyBytes(t *testing.T) {
	file := written(t)
	for _, cut := range []int{0, 3, HeaderSize, 206, 207, 1001, len(file) - 1} {
		flat, err := open(t, file[:cut], file[cut:cut+1], file[cut+1:])
		if err != nil {
			t.Fatal(err)
		}
		rows := make([]float32, 149*40)
		if err := flat.Read(1, rows); err != nil || !bytes.Equal(Bytes(rows), file[HeaderSize+160:]) {
			t.Errorf("split at %d, the rows differ: %v", cut, err)
		}
		if flat.Read(2, rows) == nil {
			t.Error("a read past the end succeeded")
		}
		flat.Close()
	}
}

func TestWhatIsNoWholeFlatIndexIsRefused(t *testing.T) {
	file := written(t)
	for want, parts := range map[string][][]byte{
		"a part is missing or cut off": {file[:1000]},
		"is no part of it":             {file, file[1000:]},
		"parts must be named in order": {file[1000:], file[:1000]},
		`it starts with "IHNf"`:        {[]byte("IHNf"), file[4:]},
		"compares by distance":         {[]byte("IxF2"), file[4:]},
		"its header is damaged":        {slices.Concat(file[:4], []byte{41}, file[5:])},
		"has only 0 bytes":             {nil},
	} {
		if _, err := open(t, parts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
