package records

import (
	"bytes"
	"encoding/json"
	"path/filepath"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/whole"
)

// Encode returns the records as JSON, one a line, with tags left readable.
func Encode[T any](list []T) ([]byte, error) {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	lines.SetEscapeHTML(false)
	for _, record := range list {
		if err := lines.Encode(record); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// Write stores the records, one a line, in a file that appears only when it is whole.
func Write[T any](path string, list []T) error {
	defer progress.Wait("Writing " + filepath.Base(path)).End()
	text, err := Encode(list)
	if err != nil {
		return err
	}
	return whole.Replace(path, text)
}
