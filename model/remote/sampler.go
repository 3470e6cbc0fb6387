package remote

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/affinity"
	"github.com/forage/forage/internal/httpcall"
	"github.com/forage/forage/model/lm"
)

// SamplerOptions say which vLLM servers to sample on, and what they must hold.
type SamplerOptions struct {
	// Options hold for each server, apart from URL, which is not read. Model is the name that a server
	// gives its model, or that from which it loaded it.
	Options
	URLs []string

	Tokenizer  lm.Tokenizer
	Vocabulary int // how many tokens the tokenizer has
	EndTokens  []int32

	Adapters string      // a folder that the servers can read under the same path; needed only by Publish
	Warn     func(error) // if set, is told of what goes wrong and does not stop the work

	// Lags says that the learner is updated while the servers sample. One that comes back meanwhile is then
	// compared with the learner at the next Publish, and not before it is taken back.
	Lags bool
}

// A Sampler implements lm.Sampler on vLLM servers. A tree stays on one server, for its prefix
// cache, and moves if that one fails.
type Sampler struct {
	options    SamplerOptions
	servers    []atomic.Pointer[server]
	maxContext int
	trees      affinity.Table

	publishing sync.RWMutex
	adapter    string                               // the folder of the one that is sampled, whose last part is its name
	verify     func(context.Context, *server) error // nil until Verify

	losing, recalling sync.Mutex
	lastRecall        time.Time

	prompted, sampled atomic.Int64
}

// NewSampler checks that every server answers, has the model, and has the same tokenizer.
func NewSampler(ctx context.Context, o SamplerOptions) (*Sampler, error) {
	if len(o.URLs) == 0 {
		return nil, errors.New("no vLLM server is given: set sampler.urls")
	}
	if o.Warn == nil {
		o.Warn = func(error) {}
	}
	s := &Sampler{options: o, servers: make([]atomic.Pointer[server], len(o.URLs)), maxContext: math.MaxInt}
	for i, url := range o.URLs {
		client, err := newClient(url, o)
		if err != nil {
			return nil, err
		}
		for earlier := range i {
			if s.servers[earlier].Load().URL == client.URL {
				return nil, fmt.Errorf("%s is listed twice in sampler.urls", client.URL)
			}
		}
		one, err := greet(ctx, client, o)
		if err != nil {
			return nil, err
		}
		s.servers[i].Store(one)
		s.maxContext = min(s.maxContext, one.maxContext)
	}
	return s, nil
}

// onEach works on all the servers at once, lost or not.
func (s *Sampler) onEach(work func(place int, one *server) error) []error {
	var running sync.WaitGroup
	failures := make([]error, len(s.servers))
	for i := range s.servers {
		running.Go(func() { failures[i] = work(i, s.servers[i].Load()) })
	}
	running.Wait()
	return failures
}

// MaxContext returns the longest sequence that every server takes.
func (s *Sampler) MaxContext() int { return s.maxContext }

// TokensComputed returns how many tokens have been sent so far, cached or not, and how many sampled.
func (s *Sampler) TokensComputed() (prompted, sampled int64) {
	return s.prompted.Load(), s.sampled.Load()
}

// Alive counts the servers that have not been given up.
func (s *Sampler) Alive() int { return len(s.alive()) }

func (s *Sampler) alive() (alive []*server) {
	for i := range s.servers {
		if one := s.servers[i].Load(); !one.isLost() {
			alive = append(alive, one)
		}
	}
	return alive
}

// Sample implements lm.Sampler.
func (s *Sampler) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	s.publishing.RLock()
	defer s.publishing.RUnlock()
	ticket := s.trees.Ticket(uint64(r.Tree))
	completions := make([]lm.Completion, len(r.Seeds))
	running, ctx := errgroup.WithContext(ctx)
	for i, seed := range r.Seeds {
		running.Go(func() (err error) {
			completions[i], err = s.sampleAnywhere(ctx, ticket, r, seed)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	for i, c := range completions {
		s.prompted.Add(int64(len(r.Context)))
		s.sampled.Add(int64(len(c.Tokens)))
		if r.Watch != nil {
			r.Watch(i, c.Tokens)
		}
	}
	return completions, nil
}

func (s *Sampler) sampleAnywhere(ctx context.Context, ticket uint64, r lm.Request, seed lm.Seed) (lm.Completion, error) {
	count := uint64(len(s.servers))
	hasRecalled := false
	var failedOn *server // though that was sound
	for {
		one, alive := s.servers[ticket%count].Load(), s.alive()
		if len(alive) > 1 {
			alive = slices.DeleteFunc(alive, func(other *server) bool { return other == failedOn })
		}
		switch {
		case len(alive) == 0 && hasRecalled:
			return lm.Completion{}, s.noneLeft()
		case len(alive) == 0:
			hasRecalled = true
			s.recall(ctx)
			continue
		case one.isLost() || one == failedOn:
			one = alive[ticket/count%uint64(len(alive))]
		}
		asking, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(one.life, cancel)
		c, err := one.sample(asking, r, seed)
		stop()
		cancel()
		if err == nil || ctx.Err() != nil || errors.Is(err, httpcall.ErrBadRequest) {
			return c, err
		}
		// A server that is overloaded, or was down for a moment, looks the same as a faulty request. So that gets one more try,
		// on another server if there is one.
		switch isSound := one.isSound(ctx); {
		case ctx.Err() != nil:
			return c, ctx.Err()
		case !isSound:
			s.lose(one, err)
		case failedOn != nil:
			return c, err
		default:
			failedOn = one
		}
	}
}
