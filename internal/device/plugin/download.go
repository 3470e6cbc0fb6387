package plugin

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/fetch"
	"github.com/forage/forage/internal/whole"
)

// fetch puts the bundle in the user's cache, unless it is there, and returns its root.
func (b bundle) fetch(ctx context.Context, progress io.Writer) (string, error) {
	root, err := b.cacheRoot()
	if err != nil || b.in(root) {
		return root, err
	}
	unlock, err := fetch.Lock(ctx, root+".lock", progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if b.in(root) {
		return root, nil
	}

	// Wheels outlive a failure, so that the next attempt continues from it.
	downloads, staging := root+".wheels", root+".incomplete"
	if err := os.RemoveAll(staging); err != nil {
		return "", err
	}
	for _, w := range b.Wheels {
		path := filepath.Join(downloads, w.File)
		if err := w.download(ctx, path, progress); err != nil {
			return "", fmt.Errorf("get the %s plugin: %w; without a network, set %s to a folder filled by `%s`",
				b.Name, err, folderVariable, b.installCommand("DIR"))
		}
		if err := unpack(ctx, path, staging); err != nil {
			return "", fmt.Errorf("unpack %s: %w", path, err)
		}
	}
	if err := os.RemoveAll(root); err != nil {
		return "", err
	}
	if err := whole.Finish(staging, root); err != nil {
		return "", err
	}
	return root, os.RemoveAll(downloads)
}

func (w wheel) download(ctx context.Context, path string, progress io.Writer) error {
	url, err := w.locate(ctx)
	if err != nil {
		return fmt.Errorf("look up %s: %w", w.Project, err)
	}
	file := fetch.File{Name: w.Project + " " + w.Version, URL: url, Size: w.Size, SHA256: w.SHA256, Path: path}
	return fetch.Download(ctx, file, progress)
}
