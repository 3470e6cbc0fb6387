package records_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/forage/forage/internal/records"
)

func TestWriteIsReadableAndAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "out.jsonl")
	if err := records.Write(path, []map[string]any{{"a": "<search>北京 &\n</search>"}, {"b": "\xff"}}); err != nil {
		t.Fatal(err)
	}
	if err := records.Write(path, []map[string]any{{"a": 1}, {"b": math.NaN()}}); err == nil {
		t.Error("wrote a NaN")
	}
	const want = `{"a":"<search>北京 &\n</search>"}` + "\n" + `{"b":"\ufffd"}` + "\n"
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("the file holds %q (error %v), want %q", got, err, want)
	}
}
