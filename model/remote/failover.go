package remote

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// patience is how long a lost server gets to show that it is back, since it may hang.
const patience = 5 * time.Second

// isSound reports whether a server still completes a plain request. That does not queue behind the others here, and is not retried.
func (s *server) isSound(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 12*patience)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	plain := &server{Client: s.Impatient(), options: s.options, base: s.base, adapter: s.adapter, plainPrompt: s.plainPrompt}
	return !s.isLost() && plain.sampleOneToken(ctx) == nil
}

func (s *Sampler) lose(one *server, cause error) {
	s.losing.Lock()
	defer s.losing.Unlock()
	if !one.isLost() {
		one.giveUp(cause)
		s.options.Warn(fmt.Errorf("a vLLM server failed, so its episodes move to any that remain: %w", cause))
	}
}

func (s *Sampler) noneLeft() error {
	var causes []string
	for i := range s.servers {
		causes = append(causes, fmt.Sprint(context.Cause(s.servers[i].Load().life)))
	}
	return fmt.Errorf("no sampling server is left: %s", strings.Join(causes, "; "))
}

// recall tries the lost servers again, unless that has just been done.
func (s *Sampler) recall(ctx context.Context) {
	s.recalling.Lock()
	defer s.recalling.Unlock()
	if time.Since(s.lastRecall) > patience {
		s.onEach(func(place int, one *server) error { return s.rejoin(ctx, place, one, !s.options.Lags) })
		s.lastRecall = time.Now()
	}
}

// rejoin takes a lost server back if it passes every check again, for it may have started anew.
// It is compared with the learner only if that still has the published weights.
func (s *Sampler) rejoin(ctx context.Context, place int, lost *server, isLearnerAtRest bool) error {
	if !lost.isLost() {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	one, err := greet(brief, lost.Client, s.options)
	if err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, 12*patience) // since the others wait meanwhile
	defer cancel()
	one.isUnverified = s.verify != nil
	err = s.catchUp(ctx, one, lost.adapter)
	if err == nil && isLearnerAtRest {
		err = s.verifyOnce(ctx, one)
	}
	if err != nil {
		one.unload(ctx, one.adapter)
		s.options.Warn(fmt.Errorf("a vLLM server that had failed is back, but cannot be used: %w", err))
		return err
	}
	s.servers[place].Store(one)
	return nil
}

// catchUp gives a server that is back the published adapter, in place of any that it may still hold.
func (s *Sampler) catchUp(ctx context.Context, one *server, staleAdapter string) error {
	if one.maxContext < s.maxContext {
		return fmt.Errorf("%s now has a max_model_len of %d, and needs at least %d", one.URL, one.maxContext, s.maxContext)
	}
	one.unload(ctx, staleAdapter)
	if s.adapter == "" {
		return nil
	}
	one.unload(ctx, filepath.Base(s.adapter))
	return one.load(ctx, s.adapter)
}

func (s *Sampler) verifyOnce(ctx context.Context, one *server) error {
	if !one.isUnverified {
		return nil
	}
	one.isUnverified = false
	return s.verify(ctx, one)
}
