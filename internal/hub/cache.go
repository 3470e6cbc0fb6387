package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/forage/forage/internal/fetch"
	"github.com/forage/forage/internal/whole"
)

// The cache is laid out as huggingface_hub lays it out, with "datasets" for "models" where it holds data:
//
//	models--OWNER--NAME/blobs/ETAG             a file's bytes
//	models--OWNER--NAME/snapshots/COMMIT/FILE  a link to its blob
//	models--OWNER--NAME/refs/REVISION          the commit of a branch or tag
//	.locks/models--OWNER--NAME/ETAG.lock       held while a blob is written

func (r repo) folder() string {
	return r.kind + "s--" + strings.ReplaceAll(r.id, "/", "--")
}

func (r repo) snapshot(commit string) string {
	return filepath.Join(r.cache, r.folder(), "snapshots", commit)
}

func (r repo) ref() string {
	return filepath.Join(r.cache, r.folder(), "refs", r.revision)
}

// cached returns the revision's snapshot, and whether it is complete.
func (r repo) cached() (dir string, ok bool) {
	dir = r.snapshot(r.cachedCommit())
	return dir, complete(dir)
}

// cachedCommit follows the ref. A revision without one is a commit itself, or is not cached.
func (r repo) cachedCommit() string {
	if commit, err := os.ReadFile(r.ref()); err == nil {
		return strings.TrimSpace(string(commit))
	}
	return r.revision
}

func (r repo) saveRef(commit string) error {
	if r.cachedCommit() == commit { // A full cache may well be read-only.
		return nil
	}
	return r.replace(r.ref(), func(temp string) error { return os.WriteFile(temp, []byte(commit), 0o644) })
}

// store puts a file in its snapshot, unless it is there.
func (r repo) store(ctx context.Context, file remoteFile, progress io.Writer) error {
	link := filepath.Join(r.snapshot(file.commit), file.name)
	if info, err := os.Stat(link); err == nil && info.Size() == file.size {
		return nil
	}
	blob := fetch.File{
		Name:     r.id + "/" + file.name,
		URL:      r.url(file.commit, file.name),
		Token:    r.token,
		Size:     file.size,
		Path:     filepath.Join(r.cache, r.folder(), "blobs", file.etag),
		LockPath: filepath.Join(r.cache, ".locks", r.folder(), file.etag+".lock"),
	}
	if len(file.etag) == 2*sha256.Size { // Large files are named by their SHA-256, small ones by git.
		blob.SHA256 = file.etag
	}
	if err := fetch.Download(ctx, blob, progress); err != nil {
		return err
	}
	target := strings.Repeat("../", 2+strings.Count(file.name, "/")) + "blobs/" + file.etag
	return r.replace(link, func(temp string) error { return os.Symlink(target, temp) })
}

// replace has create make a file, then moves it to path, so that no reader sees half of it.
// It stages outside refs and snapshots, where huggingface_hub would take what a kill leaves for part of the model.
func (r repo) replace(path string, create func(temp string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp := filepath.Join(r.cache, r.folder(), rand.Text()+".incomplete")
	if err := create(temp); err != nil {
		return err
	}
	return whole.Finish(temp, path)
}
