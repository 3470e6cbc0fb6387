package records

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// asUTF8 follows a byte-order mark. Nop leaves invalid UTF-8 to be found, where a decoder would replace it.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadText reads a whole file of prose, with \n for every line end.
func ReadText(path string, progress func(bytes int)) (string, error) {
	content, err := ReadWhole(path, false, progress)
	if err != nil {
		return "", err
	}
	return DecodeText(path, content, transform.Nop)
}

// ReadWhole reads a file of up to MaxBytes, which may be packed by gzip.
func ReadWhole(path string, isPacked bool, progress func(bytes int)) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var stream io.Reader = countedFile{file, progress}
	if isPacked {
		unpacked, err := gzip.NewReader(stream)
		if err != nil {
			return nil, &Error{Path: path, Line: 1, Err: unpackingFault(err)}
		}
		stream = unpacking{unpacked}
	}
	content, err := io.ReadAll(io.LimitReader(stream, MaxBytes+1))
	if err == nil && len(content) > MaxBytes {
		err = fmt.Errorf("the file is larger than the limit of %d MiB: split it", MaxBytes>>20)
	}
	if err != nil {
		return nil, &Error{Path: path, Line: 1, Err: err}
	}
	return content, nil
}

// DecodeText turns a file's content into text, with \n for every line end. A byte-order mark overrides the decoder.
func DecodeText(path string, content []byte, decoder transform.Transformer) (string, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(decoder), content)
	if err != nil {
		return "", &Error{Path: path, Line: 1, Err: err}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") { // as UTF-16 has, with no mark
			return "", &Error{Path: path, Line: number, Err: fmt.Errorf("%w, with no NUL characters", errNotUTF8)}
		}
	}
	return text, nil
}
