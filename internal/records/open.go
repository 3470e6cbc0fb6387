package records

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// sample is how much of a file its format is told from.
const sample = 64 << 10

// A lookahead shows the start of a stream. Unlike a bufio.Reader's, its error is not lost by that.
func lookahead(r io.Reader) (start []byte, all io.Reader) {
	buffered := bufio.NewReaderSize(r, sample)
	start, err := buffered.Peek(sample)
	if err != nil {
		return start, io.MultiReader(bytes.NewReader(start), failing{err})
	}
	return start, buffered
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

func open(file *os.File, wanted columns, o Options) (rows source, release func(), err error) {
	release = func() {}
	counted := countedFile{file, o.Progress}
	start, stream := lookahead(counted)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && bytes.HasPrefix(start, []byte("PAR1")) {
		return openParquet(counted, info.Size(), wanted, o)
	}
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		unpacked, err := gzip.NewReader(stream)
		if err != nil {
			return nil, release, unpackingFault(err)
		}
		start, stream = lookahead(unpacking{unpacked})
	case isZstd(start):
		unpacked, err := zstd.NewReader(stream, zstd.WithDecoderMaxWindow(2<<30)) // as zstd --long=31 writes
		if err != nil {
			return nil, release, err
		}
		release = unpacked.Close
		start, stream = lookahead(unpacking{unpacked})
	}
	// The Wikipedia dump that Search-R1 publishes as .jsonl.gz is a tar archive.
	if isTar(start) {
		start, stream = lookahead(&onlyMember{archive: tar.NewReader(stream), stream: stream})
	}
	switch {
	case bytes.HasPrefix(start, []byte("PAR1")):
		return nil, release, errors.New("a Parquet file cannot be read from an archive or a pipe: unpack or save it first")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return nil, release, errors.New("this is a zip archive or a spreadsheet: unpack it, or save it as CSV")
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return nil, release, errors.New("this is a Git LFS pointer, not the data: run git lfs pull")
	}

	start, stream = lookahead(asUTF8(stream))
	if text := bytes.TrimLeft(start, " \t\r\n"); len(text) == 0 || text[0] == '{' || text[0] == '[' {
		return newScanner(stream), release, nil
	}
	rows, err = openTable(start, stream, wanted, o)
	return rows, release, err
}

func isZstd(start []byte) bool {
	isSkippableFrame := len(start) > 4 && start[0]>>4 == 5 && string(start[1:4]) == "\x2a\x4d\x18"
	return isSkippableFrame || bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd"))
}

func isTar(start []byte) bool {
	return len(start) >= 512 && string(start[257:262]) == "ustar" && bytes.IndexByte(start[:100], 0) >= 0
}

type countedFile struct {
	file     *os.File
	progress func(int)
}

func (c countedFile) Read(p []byte) (int, error) { return c.count(c.file.Read(p)) }

func (c countedFile) ReadAt(p []byte, at int64) (int, error) { return c.count(c.file.ReadAt(p, at)) }

func (c countedFile) count(n int, err error) (int, error) {
	if c.progress != nil {
		c.progress(n)
	}
	return n, err
}

// unpacking keeps a stream that is cut off from passing as one that has ended.
type unpacking struct{ io.Reader }

func (u unpacking) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // as io.Reader asks
		err = unpackingFault(err)
	}
	return n, err
}

func unpackingFault(err error) error {
	return fmt.Errorf("the archive is cut off or damaged: %s", err.Error())
}

// onlyMember reads the one file in a tar archive.
type onlyMember struct {
	archive *tar.Reader
	stream  io.Reader
	name    string
}

func (m *onlyMember) Read(p []byte) (int, error) {
	for {
		n, err := unpacking{m.archive}.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		header, err := m.archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, failure := io.Copy(io.Discard, m.stream) // whose checksum comes last
			return 0, cmp.Or(failure, err)
		case err != nil:
			return 0, unpackingFault(err)
		case header.Typeflag == tar.TypeReg && m.name != "":
			return 0, fmt.Errorf("the archive holds both %s and %s: unpack it, and name the files", m.name, header.Name)
		case header.Typeflag == tar.TypeReg:
			m.name = cmp.Or(header.Name, "a file")
		}
	}
}
