package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// A Listing holds the files of one commit of a data set.
type Listing struct {
	Root  string   // hf://datasets/OWNER/NAME@COMMIT/, to which a file's path can be added
	Path  string   // what the name that was listed has after that: a folder, a pattern or nothing
	Files []string // of the whole data set
}

var folderName = regexp.MustCompile(`^hf://datasets/([^/@]+/[^/@]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?$`)

// List lists the data set that a name starts with. If the hub cannot be reached, it lists what is cached, and says so.
func List(ctx context.Context, name string, progress io.Writer) (Listing, error) {
	parts := folderName.FindStringSubmatch(name)
	if parts == nil {
		return Listing{}, fmt.Errorf("%q is not a data set on the hub: write hf://datasets/owner/name/path", name)
	}
	revision, err := url.PathUnescape(cmp.Or(parts[2], "main"))
	if err != nil || !idPattern.MatchString(parts[1]) || !revisionPattern.MatchString(revision) {
		return Listing{}, fmt.Errorf("%q is not a data set on the hub: write hf://datasets/owner/name@revision/path", name)
	}
	r, err := newRepo("dataset", parts[1], revision)
	if err != nil {
		return Listing{}, err
	}
	commit, files, err := r.list(ctx, progress)
	if errors.Is(err, errUnreachable) || errors.Is(err, errOffline) {
		commit = r.cachedCommit()
		files = filesUnder(r.snapshot(commit))
		if files == nil {
			return Listing{}, fmt.Errorf("%s is not in the cache, and %w; connect to the hub, or give the path of a file", name, err)
		}
		fmt.Fprintf(progress, "Using only those files of %s that are cached: %v\n", name, err)
	} else if err != nil {
		return Listing{}, err
	}
	return Listing{fmt.Sprintf("hf://datasets/%s@%s/", r.id, commit), strings.TrimSuffix(parts[3], "/"), files}, nil
}

func (r repo) list(ctx context.Context, progress io.Writer) (commit string, files []string, err error) {
	if offline() {
		return "", nil, errOffline
	}
	got, err := r.ask(ctx, http.MethodGet, r.endpoint+"/api/datasets/"+r.id+"/revision/"+url.PathEscape(r.revision), false, progress)
	if err != nil {
		return "", nil, err
	}
	if got.StatusCode != http.StatusOK {
		return "", nil, r.explain(got, configFile) // so that a 404 is taken to be of the whole data set
	}
	var info struct {
		Commit string `json:"sha"`
		Files  []struct {
			Path string `json:"rfilename"`
		} `json:"siblings"`
	}
	if json.Unmarshal(got.body, &info) != nil || !hashPattern.MatchString(info.Commit) {
		return "", nil, fmt.Errorf("%w at %s (its response gives no commit and files for %s)", errUnreachable, r.endpoint, r.id)
	}
	for _, file := range info.Files {
		files = append(files, file.Path)
	}
	return info.Commit, files, r.saveRef(info.Commit)
}

func filesUnder(dir string) (files []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be read is not cached
		if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return nil
	})
	return files
}
