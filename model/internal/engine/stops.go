package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/forage/forage/internal/device"
)

// Vocabulary is what stopping needs to know of a tokenizer.
type Vocabulary struct {
	Bytes     func(token int32) []byte
	EndTokens []int32
}

// A state is the longest end of a row's text that begins one of its stop strings. The two
// negative states mean that the row has ended.
const (
	maxStopStates = 128

	endedByString int8 = -1
	endedByToken  int8 = -2
)

// A stopTable gives the next state for every state and token, so that the device can
// freeze a row on the very token that completes a stop string, however it was split.
// Each set of strings has states of its own, added when it is first asked for.
type stopTable struct {
	vocabulary Vocabulary
	tokens     int

	mutex    sync.Mutex
	next     []int8 // [state, token]
	starts   map[string]int8
	uploaded int // how much of next the device has
}

func newStopTable(v Vocabulary, tokens int) *stopTable {
	return &stopTable{vocabulary: v, tokens: tokens, starts: map[string]int8{}}
}

// start returns the state in which a row with these stop strings begins.
func (t *stopTable) start(stops []string) (int8, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	key := fmt.Sprintf("%q", stops)
	if state, known := t.starts[key]; known {
		return state, nil
	}
	if slices.Contains(stops, "") {
		return 0, errors.New("a stop string is empty")
	}
	first, byByte := len(t.next)/t.tokens, byteAutomaton(stops)
	if first+len(byByte) > maxStopStates {
		return 0, fmt.Errorf("cannot add the stop strings %s: all those in use may total only %d bytes", key, maxStopStates)
	}
	for state := range byByte {
		for token := range int32(t.tokens) {
			t.next = append(t.next, t.after(byByte, state, token, first))
		}
	}
	t.starts[key] = int8(first)
	return int8(first), nil
}

func (t *stopTable) after(byByte [][256]int, state int, token int32, first int) int8 {
	if slices.Contains(t.vocabulary.EndTokens, token) {
		return endedByToken
	}
	for _, b := range t.vocabulary.Bytes(token) {
		state = byByte[state][b]
		if state < 0 {
			return endedByString
		}
	}
	return int8(first + state)
}

// byteAutomaton gives the next state for every state and byte, or −1 at a stop. State 0 is the empty text.
func byteAutomaton(stops []string) [][256]int {
	prefixes := []string{""}
	for _, stop := range stops {
		for end := range len(stop) {
			if !slices.Contains(prefixes, stop[:end]) {
				prefixes = append(prefixes, stop[:end])
			}
		}
	}
	next := make([][256]int, len(prefixes))
	for state, prefix := range prefixes {
		for b := range 256 {
			text := prefix + string([]byte{byte(b)})
			if slices.ContainsFunc(stops, func(stop string) bool { return strings.HasSuffix(text, stop) }) {
				next[state][b] = -1
				continue
			}
			for !slices.Contains(prefixes, text) {
				text = text[1:]
			}
			next[state][b] = slices.Index(prefixes, text)
		}
	}
	return next
}

// follow returns the state after tokens, as the device computed it.
func (t *stopTable) follow(state int8, tokens []int32) int8 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, token := range tokens {
		state = t.next[int(state)*t.tokens+int(token)]
	}
	return state
}

// refresh returns the table on the device, replacing old if that is out of date.
func (t *stopTable) refresh(d *device.Device, old *device.Buffer) *device.Buffer {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if old != nil && t.uploaded == len(t.next) {
		return old
	}
	device.Free(old)
	padded := make([]int8, maxStopStates*t.tokens)
	t.uploaded = copy(padded, t.next)
	return device.Upload(d, padded, maxStopStates, t.tokens)
}
