package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// As in huggingface_hub, a slash in a revision is written %2F, except in these two kinds.
var dataName = regexp.MustCompile(`^hf://datasets/([^/@]+/[^/@]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?/(.+)$`)

// IsData reports whether a name is meant for the hub.
func IsData(name string) bool { return strings.HasPrefix(name, "hf://") }

// Data downloads hf://datasets/OWNER/NAME[@REVISION]/PATH. It returns the file, and the name with its commit in it.
func Data(ctx context.Context, name string, progress io.Writer) (path, pinned string, err error) {
	id, revision, file, isValid := splitDataName(name)
	if !isValid {
		return "", "", fmt.Errorf("%q does not name one file on the hub: write hf://datasets/owner/name/path, "+
			"or hf://datasets/owner/name@revision/path", name)
	}
	r, err := newRepo("dataset", id, revision)
	if err != nil {
		return "", "", err
	}
	commit := r.cachedCommit()
	isCached := exists(filepath.Join(r.snapshot(commit), file))
	if !isCached || commit != revision { // a commit's files never change
		latest, err := r.downloadData(ctx, file, progress)
		switch {
		case err == nil:
			commit = latest
		case !errors.Is(err, errUnreachable) && !errors.Is(err, errOffline):
			return "", "", err
		case !isCached:
			return "", "", fmt.Errorf("%s is not in the cache, and %w; connect to the hub, or give the path of a file", name, err)
		default:
			fmt.Fprintf(progress, "Using the cached copy of %s: %v\n", name, err)
		}
	}
	return filepath.Join(r.snapshot(commit), file), fmt.Sprintf("hf://datasets/%s@%s/%s", id, commit, file), nil
}

func splitDataName(name string) (id, revision, file string, isValid bool) {
	parts := dataName.FindStringSubmatch(name)
	if parts == nil {
		return "", "", "", false
	}
	id, file = parts[1], parts[3]
	revision, err := url.PathUnescape(cmp.Or(parts[2], "main"))
	isValid = err == nil && idPattern.MatchString(id) && revisionPattern.MatchString(revision) && fs.ValidPath(file) && file != "."
	return id, revision, file, isValid
}

func (r repo) downloadData(ctx context.Context, name string, progress io.Writer) (commit string, err error) {
	if offline() {
		return "", errOffline
	}
	file, err := r.stat(ctx, r.revision, name, progress)
	if err != nil {
		return "", err
	}
	if err := r.store(ctx, file, progress); err != nil {
		return "", err
	}
	return file.commit, r.saveRef(file.commit)
}
