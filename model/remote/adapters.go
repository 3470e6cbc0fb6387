package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Publish makes the servers sample the LoRA adapter that write puts in a folder. It gets a new name, so nothing
// that a server has cached for the last can be used, and the last is then unloaded and deleted. The first time,
// every server must take it. Later, one that does not is given up, and one that was given up is tried again.
func (s *Sampler) Publish(ctx context.Context, write func(dir string) error) error {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	if s.options.Adapters == "" {
		return errors.New("an adapter needs a folder that the servers can read: set sampler.adapters")
	}
	dir, err := filepath.Abs(filepath.Join(s.options.Adapters, "forage-"+rand.Text()))
	if err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(dir, 0o755), write(dir), openToAll(dir)); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	last := s.adapter
	failures := s.onEach(func(one *server) error { return one.replaceAdapter(ctx, dir) })
	if s.adapter = dir; last == "" {
		return errors.Join(failures...)
	}
	for i, one := range s.servers {
		if failures[i] == nil {
			one.failure.Store(nil)
		} else if ctx.Err() == nil {
			s.giveUp(one, failures[i])
		} else {
			one.failure.Store(&failures[i]) // which is no news
		}
	}
	if len(s.alive()) == 0 {
		err = s.noneLeft()
	}
	return cmp.Or(ctx.Err(), err, os.RemoveAll(last))
}

// openToAll allows for servers that run as another user.
func openToAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return os.Chmod(path, 0o755)
		}
		return cmp.Or(err, os.Chmod(path, 0o644))
	})
}

func (s *server) replaceAdapter(ctx context.Context, dir string) error {
	last := s.adapter
	if s.failure.Load() != nil { // it may have started anew, or may hang, and must not hold the others up
		const patience = 5 * time.Second
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := s.greet(ctx); err != nil {
			return fmt.Errorf("%s is still lost: %w", s.URL, err)
		}
	}
	if err := s.Post(ctx, "/v1/load_lora_adapter", map[string]string{"lora_name": filepath.Base(dir), "lora_path": dir}, nil); err != nil {
		return fmt.Errorf("%w. To load adapters, vLLM must be able to read %s, and needs VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, --enable-lora, and a --max-lora-rank of at least lora.rank", err, filepath.Dir(dir))
	}
	s.adapter = filepath.Base(dir)
	s.unload(ctx, last)
	return nil
}

// unload may fail, as when the server has started anew. That name is never sampled again either way.
func (s *server) unload(ctx context.Context, name string) {
	if name != "" {
		_ = s.Post(ctx, "/v1/unload_lora_adapter", map[string]string{"lora_name": name}, nil)
	}
}

// Close unloads and deletes the adapter that was last published.
func (s *Sampler) Close() error {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.onEach(func(one *server) error {
		one.unload(ctx, one.adapter)
		return nil
	})
	return os.RemoveAll(s.adapter)
}
