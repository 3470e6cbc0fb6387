package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

var (
	errCutOff  = errors.New("the file is cut off: it ends in the middle of its JSON")
	errNotJSON = errors.New("not a JSON file: expected one JSON object a line, or one array of objects")
)

// A scanner cuts a stream into undecoded records.
type scanner struct {
	decoder *json.Decoder
	lines   *lineCounter
	started bool
	inArray bool
	count   int // records begun
	line    int // where the latest record, or the latest fault, starts
}

func newScanner(r io.Reader) *scanner {
	lines := &lineCounter{source: r}
	return &scanner{decoder: json.NewDecoder(lines), lines: lines}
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
	var raw json.RawMessage
	if err := s.decoder.Decode(&raw); err != nil {
		return nil, s.fault(err)
	}
	s.line = s.lines.at(s.decoder.InputOffset() - int64(len(raw)))
	return raw, nil
}

// start tells an array from a sequence of objects by the first byte.
func (s *scanner) start() error {
	s.started = true
	s.decoder.More() // fills the buffer
	switch s.peek() {
	case '{', endOfBuffer:
		return nil
	case '[':
		s.inArray = true
		_, err := s.decoder.Token()
		return err
	default:
		return errNotJSON
	}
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
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON: %w", err)
	}
	return err
}

const endOfBuffer = -1

// peek moves s.line to the next buffered byte that is not white space, and
// returns that byte.
func (s *scanner) peek() int {
	buffered, _ := io.ReadAll(s.decoder.Buffered()) // reads from memory
	rest := bytes.TrimLeft(buffered, " \t\r\n")
	s.line = s.lines.at(s.decoder.InputOffset() + int64(len(buffered)-len(rest)))
	if len(rest) == 0 {
		return endOfBuffer
	}
	return int(rest[0])
}

// numbered adds the record's place in an array, which is often all on line 1.
func (s *scanner) numbered(err error) error {
	if s.inArray && s.count > 0 {
		return fmt.Errorf("record %d: %w", s.count, err)
	}
	return err
}

// A lineCounter turns offsets into line numbers, for a reader that reads ahead.
type lineCounter struct {
	source io.Reader
	size   int64   // bytes read
	passed int     // line ends before the latest offset asked about
	ahead  []int64 // offsets of the other line ends
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	for line := range bytes.Lines(p[:n]) {
		c.size += int64(len(line))
		if line[len(line)-1] == '\n' {
			c.ahead = append(c.ahead, c.size-1)
		}
	}
	return n, err
}

// at returns the line that holds an offset. Offsets must not decrease.
func (c *lineCounter) at(offset int64) int {
	for len(c.ahead) > 0 && c.ahead[0] < offset {
		c.ahead = c.ahead[1:]
		c.passed++
	}
	return c.passed + 1
}
