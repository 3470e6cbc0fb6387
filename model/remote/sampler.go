package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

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
	Lost     func(error) // if set, is told of each server that is given up
}

// A Sampler implements lm.Sampler on vLLM servers. A tree stays on one server, for its prefix
// cache, and moves if that one fails.
type Sampler struct {
	options SamplerOptions
	servers []*server
	trees   affinity.Table

	publishing sync.RWMutex
	adapter    string // the folder of the one that is sampled, whose last part is its name

	prompted, sampled atomic.Int64
}

// NewSampler checks that every server answers, has the model, and has the same tokenizer.
func NewSampler(ctx context.Context, o SamplerOptions) (*Sampler, error) {
	if len(o.URLs) == 0 {
		return nil, errors.New("no server is named")
	}
	s := &Sampler{options: o}
	for _, url := range o.URLs {
		one, err := newServer(url, o)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.servers, func(other *server) bool { return other.URL == one.URL }) {
			return nil, fmt.Errorf("%s is named twice", one.URL)
		}
		s.servers = append(s.servers, one)
	}
	if err := errors.Join(s.onEach(func(one *server) error { return one.greet(ctx) })...); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Sampler) onEach(work func(*server) error) []error {
	var running sync.WaitGroup
	failures := make([]error, len(s.servers))
	for i, one := range s.servers {
		running.Go(func() { failures[i] = work(one) })
	}
	running.Wait()
	return failures
}

// MaxContext returns the longest sequence that every server takes.
func (s *Sampler) MaxContext() int {
	return slices.MinFunc(s.servers, func(a, b *server) int { return a.maxContext - b.maxContext }).maxContext
}

// TokensComputed returns how many tokens have been sent so far, cached or not, and how many sampled.
func (s *Sampler) TokensComputed() (prompted, sampled int64) {
	return s.prompted.Load(), s.sampled.Load()
}

// Alive counts the servers that have not been given up.
func (s *Sampler) Alive() int { return len(s.alive()) }

func (s *Sampler) alive() []*server {
	return slices.DeleteFunc(slices.Clone(s.servers), func(one *server) bool { return one.failure.Load() != nil })
}

// Sample implements lm.Sampler.
func (s *Sampler) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	s.publishing.RLock()
	defer s.publishing.RUnlock()
	ticket, completions := s.trees.Ticket(uint64(r.Tree)), make([]lm.Completion, len(r.Seeds))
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
		if s.sampled.Add(int64(len(c.Tokens))); r.Watch != nil {
			r.Watch(i, c.Tokens)
		}
	}
	return completions, nil
}

func (s *Sampler) sampleAnywhere(ctx context.Context, ticket uint64, r lm.Request, seed lm.Seed) (lm.Completion, error) {
	for count := uint64(len(s.servers)); ; {
		one, alive := s.servers[ticket%count], s.alive()
		if len(alive) == 0 {
			return lm.Completion{}, s.noneLeft()
		} else if !slices.Contains(alive, one) {
			one = alive[ticket/count%uint64(len(alive))]
		}
		c, err := one.sample(ctx, r, seed)
		if err == nil || ctx.Err() != nil || errors.Is(err, httpcall.ErrBadRequest) {
			return c, err
		}
		s.giveUp(one, err)
	}
}

func (s *Sampler) giveUp(one *server, cause error) {
	if one.failure.Swap(&cause) == nil && s.options.Lost != nil {
		s.options.Lost(cause)
	}
}

func (s *Sampler) noneLeft() error {
	var causes []string
	for _, one := range s.servers {
		causes = append(causes, (*one.failure.Load()).Error())
	}
	return fmt.Errorf("no sampling server is left: %s", strings.Join(causes, "; "))
}
