package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errCutOff = errors.New("the file is cut off: it ends in the middle of its JSON")

// A scanner cuts JSON into undecoded records.
type scanner struct {
	decoder *json.Decoder
	source  io.Reader // of the decoder
	skipped int64     // the offset at which the decoder began
	lines   *lineCounter
	started bool
	inArray bool
	count   int // records begun
	line    int // where the latest record, or the latest fault, starts
}

func newScanner(r io.Reader) *scanner {
	lines := &lineCounter{source: r, limit: MaxBytes}
	return &scanner{decoder: json.NewDecoder(lines), source: lines, lines: lines}
}

// next returns the next record, or io.EOF after the last.
func (s *scanner) next() (json.RawMessage, error) {
	if !s.started {
		if err := s.start(); err != nil {
			return nil, err
		}
	}
	if more := s.decoder.More(); !more && s.inArray {
		return nil, s.finishArray()
	}
	s.count++
	s.lines.limit = s.offset() + MaxBytes
	var raw json.RawMessage
	if err := s.decoder.Decode(&raw); err != nil {
		return nil, s.fault(err)
	}
	s.line = s.lines.at(s.offset() - int64(len(raw)))
	s.lines.limit = s.offset() + MaxBytes
	return raw, nil
}

func (s *scanner) offset() int64 { return s.skipped + s.decoder.InputOffset() }

// start tells an array from a sequence of objects by the first byte.
func (s *scanner) start() error {
	s.started = true
	s.decoder.More() // fills the buffer
	s.inArray = s.peek() == '['
	if !s.inArray {
		return nil
	}
	_, err := s.decoder.Token()
	return err
}

// finishArray returns io.EOF if the array is closed and nothing follows it.
func (s *scanner) finishArray() error {
	if _, err := s.decoder.Token(); err != nil {
		return s.fault(err)
	}
	s.inArray = false
	s.decoder.More()
	if s.peek() != endOfBuffer {
		return errors.New("more follows the array: expected one JSON object a line, or one array of objects")
	}
	_, err := s.decoder.Token()
	return err
}

// fault finds the line of a decoder's error and puts the error in plain words.
func (s *scanner) fault(err error) error {
	s.peek()
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && s.inArray {
		return errCutOff
	}
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); !isSyntax {
		return err
	}
	if strings.HasSuffix(err.Error(), "exceeded max depth") {
		err = errors.New("the record is nested deeper than the limit of 10,000 levels")
	} else {
		err = fmt.Errorf("invalid JSON: %w", err)
	}
	if s.inArray {
		return err
	}
	s.skipLine()
	return badRow{err}
}

// skipLine starts a new decoder after the first line of a record that is not JSON.
func (s *scanner) skipLine() {
	rest := io.MultiReader(s.decoder.Buffered(), s.source)
	s.skipped = s.offset()
	chunk := make([]byte, 4096)
	isInside := false
	for {
		n, err := rest.Read(chunk)
		for i, c := range chunk[:n] {
			s.skipped++
			if c == '\n' && isInside {
				s.source = io.MultiReader(bytes.NewReader(chunk[i+1:n]), rest)
				s.decoder = json.NewDecoder(s.source)
				return
			}
			isInside = isInside || !strings.ContainsRune(" \t\r\n", rune(c))
		}
		if err != nil {
			s.decoder = json.NewDecoder(failing{err})
			return
		}
	}
}

const endOfBuffer = -1

// peek moves s.line to the next buffered byte that is not white space, and
// returns that byte.
func (s *scanner) peek() int {
	buffered, _ := io.ReadAll(s.decoder.Buffered()) // reads from memory
	rest := bytes.TrimLeft(buffered, " \t\r\n")
	s.line = s.lines.at(s.offset() + int64(len(buffered)-len(rest)))
	if len(rest) == 0 {
		return endOfBuffer
	}
	return int(rest[0])
}

// locate adds the record's place in an array, which is often all on line 1.
func (s *scanner) locate(err error) (int, error) {
	if err != nil && s.inArray && s.count > 0 {
		err = fmt.Errorf("record %d: %w", s.count, err)
	}
	return s.line, err
}
