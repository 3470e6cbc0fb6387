package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	errUnreachable = errors.New("the hub cannot be reached")
	errNoFile      = errors.New("has no file")
)

// remoteFile is what the hub says of a file.
type remoteFile struct {
	name, commit, etag string
	size               int64
}

// hashPattern guards the names that the hub gives to files and folders in the cache.
var hashPattern = regexp.MustCompile(`^[0-9a-f]{32,64}$`)

func (r repo) page() string {
	if r.kind == "dataset" {
		return r.endpoint + "/datasets/" + r.id
	}
	return r.endpoint + "/" + r.id
}

func (r repo) url(revision, name string) string {
	return r.page() + "/resolve/" + url.PathEscape(revision) + "/" + strings.ReplaceAll(url.PathEscape(name), "%2F", "/")
}

func (r repo) stat(ctx context.Context, revision, name string, progress io.Writer) (remoteFile, error) {
	isCached := exists(filepath.Join(r.snapshot(r.cachedCommit()), name))
	response, err := r.ask(ctx, http.MethodHead, r.url(revision, name), isCached, progress)
	if err != nil {
		return remoteFile{}, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		return remoteFile{}, r.explain(response, name)
	}

	header := response.Header
	etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag"))
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	size := header.Get("X-Linked-Size")
	if response.StatusCode == http.StatusOK {
		size = cmp.Or(size, header.Get("Content-Length"))
	}
	file := remoteFile{name: name, commit: header.Get("X-Repo-Commit"), etag: etag}
	file.size, err = strconv.ParseInt(size, 10, 64)
	if err != nil || !hashPattern.MatchString(file.commit) || !hashPattern.MatchString(file.etag) {
		return remoteFile{}, fmt.Errorf("%w at %s (its response gives no commit, hash and size for %s)", errUnreachable, r.endpoint, name)
	}
	return file, nil
}

// explain turns a refusal into advice. Mirrors often leave X-Error-Code out.
func (r repo) explain(response answer, name string) error {
	const logIn = "set HF_TOKEN to a token of that account, or run `hf auth login`"
	switch code, status := response.Header.Get("X-Error-Code"), response.StatusCode; {
	case code == "GatedRepo" && r.token == "":
		return fmt.Errorf("%s is gated: accept its terms at %s, then %s", r.id, r.page(), logIn)
	case code == "GatedRepo":
		return fmt.Errorf("%s is gated, and your token has no access: accept its terms at %s, and let the token read gated %ss",
			r.id, r.page(), r.kind)
	case code == "RevisionNotFound":
		return fmt.Errorf("%s has no revision %q", r.id, r.revision)
	case code == "EntryNotFound", code == "" && status == http.StatusNotFound && name != configFile:
		return fmt.Errorf("%s %w %s", r.id, errNoFile, name)
	case code == "RepoNotFound", status == http.StatusNotFound:
		return fmt.Errorf("%s was not found at %s: check the name; if the %s is private to an account, %s", r.id, r.endpoint, r.kind, logIn)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%s refused access to %s (%s): check the name, and HF_TOKEN or the saved token",
			r.endpoint, r.id, response.Status)
	}
	return fmt.Errorf("%w at %s (it answered %s)", errUnreachable, r.endpoint, response.Status)
}
