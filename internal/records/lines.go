package records

import (
	"bytes"
	"io"
)

// A lineCounter turns offsets into line numbers, for a reader that reads ahead.
type lineCounter struct {
	source io.Reader
	err    error // with which it has ended
	size   int64 // bytes read
	limit  int64 // beyond which the record in hand is too large
	passed int   // line ends before the latest offset asked about
	ahead  []gap // the other line ends
	inGap  bool  // there has been only white space since the last line end
}

// A gap is some line ends with only white space between them.
type gap struct {
	offset int64 // of the first
	lines  int
}

// Read fills p, because encoding/json goes over all the white space before a value again after each read.
func (c *lineCounter) Read(p []byte) (int, error) {
	if c.size > c.limit {
		return 0, errTooLarge
	}
	p = p[:min(int64(len(p)), c.limit-c.size+1)]
	filled := 0
	for filled < len(p) && c.err == nil {
		var n int
		n, c.err = c.source.Read(p[filled:])
		filled += n
	}
	if filled == 0 {
		return 0, c.err
	}
	c.count(p[:filled])
	return filled, nil
}

func (c *lineCounter) count(text []byte) {
	for line := range bytes.Lines(text) {
		c.size += int64(len(line))
		c.inGap = c.inGap && len(c.ahead) > 0 && len(bytes.TrimLeft(line, " \t\r\n")) == 0
		if line[len(line)-1] != '\n' {
			return
		}
		if !c.inGap {
			c.ahead = append(c.ahead, gap{offset: c.size - 1})
		}
		c.ahead[len(c.ahead)-1].lines++
		c.inGap = true
	}
}

// at returns the line that holds an offset, which is not inside a gap. Offsets must not decrease.
func (c *lineCounter) at(offset int64) int {
	for len(c.ahead) > 0 && c.ahead[0].offset < offset {
		c.passed += c.ahead[0].lines
		c.ahead = c.ahead[1:]
	}
	return c.passed + 1
}
