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
	window   = 200 // the rate is of recent Asks, so that a server that dies late in a run is soon noticed
	minAsked = 20  // so that one early failure does not stop a run
)

type outcome struct {
	isOver  bool
	failure error
}

// A tally counts, and says when there have been too many failures.
type tally struct {
	limit float64

	mu    sync.Mutex
	usage Usage
	// Asks in the order in which they started, since failures tend to finish together. One in flight counts as a success.
	recent                       []*outcome
	inFlight, failed, unreadable int // of those
	last                         error
	stop                         error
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

// start returns where an Ask's outcome goes, or the error that has stopped the job.
func (t *tally) start() (*outcome, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop != nil {
		return nil, t.stop
	}
	t.recent = append(t.recent, &outcome{})
	t.inFlight++
	for len(t.recent) > max(window, t.inFlight) && t.recent[0].isOver {
		count(t.recent[0].failure, -1, &t.failed, &t.unreadable)
		t.recent = t.recent[1:]
	}
	return t.recent[len(t.recent)-1], nil
}

func count(failure error, n int, failed, unreadable *int) {
	if errors.Is(failure, ErrUnreadable) {
		*unreadable += n
	} else if failure != nil {
		*failed += n
	}
}

// finish records how an Ask ended, and returns the error that it is to end with.
func (t *tally) finish(o *outcome, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	o.isOver = true
	t.inFlight--
	if err != nil && !errors.Is(err, lm.ErrNoReply) {
		return err
	}
	o.failure = err
	if err != nil {
		t.last = err
	}
	t.usage.Asked++
	count(err, 1, &t.usage.Failed, &t.usage.Unreadable)
	count(err, 1, &t.failed, &t.unreadable)
	if t.stop == nil && t.usage.Asked >= minAsked {
		t.stop = t.excess()
	}
	return cmp.Or(t.stop, err)
}

func (t *tally) totals() Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage
}

func (t *tally) check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop != nil {
		return t.stop
	}
	return t.excess()
}

// excess quotes the last failure and does not wrap it, or callers would take it for one more to skip.
func (t *tally) excess() error {
	asked, failed, unreadable := len(t.recent), t.failed, t.unreadable
	if asked == 0 || float64(failed+unreadable)/float64(asked) <= t.limit {
		return nil
	}
	return fmt.Errorf("of the last %d chat requests, %d failed and %d had unreadable replies, "+
		"which is more than chat.max_failure_rate (%v) allows; the last: %s",
		asked, failed, unreadable, t.limit, t.last.Error())
}
