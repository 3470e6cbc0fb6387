package shell

import (
	"bytes"
	"sync"
)

const keptBytes = 4 << 10

// A Tail keeps the last few thousand bytes that are written to it. It is safe for concurrent use.
type Tail struct {
	mu      sync.Mutex
	kept    []byte
	leftOut int
}

// Write never fails.
func (t *Tail) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, text...)
	excess := max(len(t.kept)-keptBytes, 0)
	t.kept = t.kept[excess:]
	t.leftOut += excess
	return len(text), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}

// TakeLines removes the whole lines. It also counts the bytes before them that were not kept.
func (t *Tail) TakeLines() (lines string, leftOut int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := bytes.LastIndexByte(t.kept, '\n') + 1
	if end == 0 {
		return "", 0
	}
	lines, leftOut = string(t.kept[:end]), t.leftOut
	t.kept = t.kept[end:]
	t.leftOut = 0
	return lines, leftOut
}
