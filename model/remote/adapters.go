package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	if err := writeForServers(dir, write); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	last := s.adapter
	s.adapter = dir
	failures := s.onEach(func(place int, one *server) error {
		if one.isLost() {
			return s.rejoin(ctx, place, one, true)
		}
		stale := one.adapter
		err := one.load(ctx, dir)
		if err == nil {
			one.unload(ctx, stale)
			err = s.verifyOnce(ctx, one)
		}
		if err != nil && last != "" && ctx.Err() == nil {
			s.lose(one, err)
		} else if err != nil {
			one.giveUp(err)
		}
		return err
	})
	if last == "" {
		return errors.Join(failures...)
	}
	if err := os.RemoveAll(last); err != nil {
		s.options.Warn(fmt.Errorf("cannot delete an old adapter from sampler.adapters: %w", err))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.Alive() == 0 {
		return s.noneLeft()
	}
	return nil
}

func writeForServers(dir string, write func(dir string) error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := write(dir); err != nil {
		return err
	}
	return openToAll(dir)
}

// openToAll allows for servers that run as another user.
func openToAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}

func (s *server) load(ctx context.Context, dir string) error {
	if err := s.Post(ctx, "/v1/load_lora_adapter", map[string]string{"lora_name": filepath.Base(dir), "lora_path": dir}, nil); err != nil {
		return fmt.Errorf("%w. To load adapters, vLLM must be able to read %s, and needs VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, "+
			"--enable-lora, and a --max-lora-rank of at least lora.rank", err, filepath.Dir(dir))
	}
	s.adapter = filepath.Base(dir)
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
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.onEach(func(_ int, one *server) error {
		one.unload(ctx, one.adapter)
		return nil
	})
	return os.RemoveAll(s.adapter)
}
