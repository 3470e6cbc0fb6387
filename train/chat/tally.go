package chat

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/forage/forage/model/lm"
)

// Usage counts what a Client has done.
type Usage struct {
	Asked      int `json:"asked"`      // Asks that ended in a value, or in one of the next two ways
	Failed     int `json:"failed"`     // no reply came
	Unreadable int `json:"unreadable"` // even after the corrections

	Calls        int `json:"calls"`  // made to the model, corrections included
	Cached       int `json:"cached"` // spared by the cache
	PromptTokens int `json:"prompt_tokens"`
	ReplyTokens  int `json:"reply_tokens"`
}

const (
	window = 200 // the rate is of recent Asks, so that a server that dies late in a run is soon noticed
	fewest = 20  // so that one early failure does not stop a run
)

// A tally counts, and says when there have been too many failures.
type tally struct {
	limit float64

	mu     sync.Mutex
	usage  Usage
	recent [window]error // a ring, with nil for a success
	last   error
	stop   error
}

func (t *tally) called(r lm.Reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.Calls++
	t.usage.PromptTokens += r.PromptTokens
	t.usage.ReplyTokens += r.ReplyTokens
}

func (t *tally) cached() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.Cached++
}

// finish records how an Ask ended, and returns the error that it is to end with.
func (t *tally) finish(failure error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent[t.usage.Asked%window], t.last = failure, cmp.Or(failure, t.last)
	t.usage.Asked++
	if errors.Is(failure, ErrUnreadable) {
		t.usage.Unreadable++
	} else if failure != nil {
		t.usage.Failed++
	}
	if t.stop == nil && t.usage.Asked >= fewest {
		t.stop = t.excess()
	}
	return cmp.Or(t.stop, failure)
}

func (t *tally) totals() Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage
}

func (t *tally) stopped() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stop
}

func (t *tally) check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.stop, t.excess())
}

// excess quotes the last failure and does not wrap it, or callers would take it for one more to skip.
func (t *tally) excess() error {
	asked, failed, unreadable := min(t.usage.Asked, window), 0, 0
	for _, failure := range t.recent {
		if errors.Is(failure, ErrUnreadable) {
			unreadable++
		} else if failure != nil {
			failed++
		}
	}
	if asked == 0 || float64(failed+unreadable)/float64(asked) <= t.limit {
		return nil
	}
	return fmt.Errorf("of the last %d chat requests, %d failed and %d had unreadable replies, which is more than chat.max_failure_rate (%v) allows; the last: %s",
		asked, failed, unreadable, t.limit, t.last.Error())
}
