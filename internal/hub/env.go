package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The variables here mean what they mean to huggingface_hub.

func endpoint() string {
	return strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
}

func offline() bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(setting("HF_HUB_OFFLINE")))
}

// formerNames are read if a variable's present name is not set.
var formerNames = map[string]string{
	"HF_HUB_OFFLINE": "TRANSFORMERS_OFFLINE", "HF_HUB_CACHE": "HUGGINGFACE_HUB_CACHE", "HF_TOKEN": "HUGGING_FACE_HUB_TOKEN",
}

func setting(variable string) string {
	return cmp.Or(os.Getenv(variable), os.Getenv(formerNames[variable]))
}

// statTimeout is how long the hub may take to describe a file.
func statTimeout() time.Duration {
	if timeout, err := time.ParseDuration(os.Getenv("HF_HUB_ETAG_TIMEOUT") + "s"); err == nil {
		return timeout
	}
	return 20 * time.Second
}

func cacheDir() (string, error) {
	return location("HF_HUB_CACHE", "hub")
}

func savedToken() (string, error) {
	if token := strings.TrimSpace(setting("HF_TOKEN")); token != "" {
		return token, nil
	}
	path, err := location("HF_TOKEN_PATH", "token")
	if err != nil {
		return "", nil // Without a home folder nothing was saved.
	}
	token, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the saved hub token: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}

// location returns the path in a variable, or else that of name inside HF_HOME.
func location(variable, name string) (string, error) {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache")
	defaultHome := filepath.Join(cache, "huggingface")
	inHome := filepath.Join(cmp.Or(os.Getenv("HF_HOME"), defaultHome), name)
	given := setting(variable)
	path := cmp.Or(given, inHome)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; set HF_HOME to a folder for downloaded models", err)
		}
		path = filepath.Join(user, rest)
	}
	return filepath.Abs(path)
}
