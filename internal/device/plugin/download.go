package plugin

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gomlx/go-xla/installer"

	"github.com/forage/forage/internal/fetch"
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
			return "", fmt.Errorf("get the %s plugin: %w; without a network, set %s to a folder filled by `forage doctor --install`",
				b.Name, err, folderVariable)
		}
		if err := unpack(ctx, path, staging); err != nil {
			return "", fmt.Errorf("unpack %s: %w", path, err)
		}
	}
	if err := os.RemoveAll(root); err != nil {
		return "", err
	}
	if err := os.Rename(staging, root); err != nil {
		return "", err
	}
	return root, os.RemoveAll(downloads)
}

func (w wheel) download(ctx context.Context, path string, progress io.Writer) error {
	url, err := w.url(ctx)
	if err != nil {
		return fmt.Errorf("look up %s: %w", w.Project, err)
	}
	file := fetch.File{Name: w.Project + " " + w.Version, URL: url, Size: w.Size, SHA256: w.SHA256, Path: path}
	return fetch.Download(ctx, file, progress)
}

const lookupTimeout = 2 * time.Minute

// projectInfo is a variable so that tests can stand in for the package index.
var projectInfo = installer.GetPipInfo

// url asks the package index where the wheel is. The pinned checksum, not the index, vouches for it.
func (w wheel) url(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var info *installer.PipPackageInfo
	done := make(chan error, 1)
	go func() { // GetPipInfo cannot be cancelled, only left behind.
		var err error
		info, err = projectInfo(w.Project)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", err
		}
	}
	for _, release := range info.Releases[w.Version] {
		if release.Filename == w.File {
			return release.URL, nil
		}
	}
	return "", fmt.Errorf("the package index does not list %s", w.File)
}

// unpack extracts a wheel, licences included, but not what only a C compiler would read.
func unpack(ctx context.Context, wheelPath, root string) error {
	archive, err := zip.OpenReader(wheelPath)
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	return copyTree(ctx, archive, root, func(name string) bool {
		return strings.Contains(name, "/include/") || strings.HasSuffix(name, ".a")
	})
}

// copyTree copies the files of source into root. The names of an fs.FS cannot lead outside it.
func copyTree(ctx context.Context, source fs.FS, root string, skip func(name string) bool) error {
	return fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || skip(name) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return copyFile(source, name, root)
	})
}

// copyFile replaces its target in one step, which also spares a process that has the old one loaded.
func copyFile(source fs.FS, name, root string) error {
	in, err := source.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	target := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if strings.Contains(name, "/bin/") { // Not every wheel marks its programs.
		mode = 0o755
	}
	out, err := os.OpenFile(target+".incomplete", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if err := errors.Join(err, out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), target)
}
