package records

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// asUTF8 follows a byte-order mark. Nop leaves invalid UTF-8 to be found, where a decoder would replace it.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadText reads a whole file of prose, with \n for every line end.
func ReadText(path string, progress func(bytes int)) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	bytes, err := io.ReadAll(io.LimitReader(asUTF8(countedFile{file, progress}), MaxBytes+1))
	if err == nil && len(bytes) > MaxBytes {
		err = fmt.Errorf("the text is larger than the limit of %d MiB: split it", MaxBytes>>20)
	}
	if err != nil {
		return "", &Error{Path: path, Line: 1, Err: err}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(bytes))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") { // as UTF-16 has, with no mark
			return "", &Error{Path: path, Line: number, Err: fmt.Errorf("%w, with no NUL characters", errNotUTF8)}
		}
	}
	return text, nil
}
