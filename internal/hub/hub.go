// Package hub downloads models and data files from the Hugging Face hub into the cache that
// Python's huggingface_hub uses, so that neither fetches what the other has.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Download returns a folder with the configuration, tokenizer and weights of the
// model "owner/name" or "owner/name@revision". It calls accept before it fetches
// anything but config.json, and stops with accept's error if there is one. It also fetches those of the extra files that exist.
func Download(
	ctx context.Context, name string, progress io.Writer, accept func(configPath string) error, extra ...string,
) (dir string, err error) {
	r, err := openRepo(name)
	if err != nil {
		return "", err
	}
	r.extra = extra
	if !offline() {
		dir, err = r.download(ctx, progress, accept)
		if !errors.Is(err, errUnreachable) {
			return dir, err
		}
	}
	reason := cmp.Or(err, errOffline)
	dir, ok := r.cached()
	if !ok {
		return "", fmt.Errorf("%s is not complete in the cache, and %w; connect to the hub, or give the path of a checkpoint folder",
			name, reason)
	}
	fmt.Fprintf(progress, "Using the cached copy of %s: %v\n", name, reason)
	if err := accept(filepath.Join(dir, configFile)); err != nil {
		return "", err
	}
	return dir, nil
}

// Config returns the path of a model's config.json, and downloads nothing else.
func Config(ctx context.Context, name string, progress io.Writer) (path string, err error) {
	dir, err := downloadSome(ctx, name, progress, configFile)
	return filepath.Join(dir, configFile), err
}

// WithoutWeights is Download for the configuration and the tokenizer alone.
func WithoutWeights(ctx context.Context, name string, progress io.Writer) (dir string, err error) {
	return downloadSome(ctx, name, progress, append(slices.Clip(optionalFiles), tokenizerFile)...)
}

// downloadSome fetches the config and these files, of which the last stands for all in the cache.
func downloadSome(ctx context.Context, name string, progress io.Writer, files ...string) (dir string, err error) {
	r, err := openRepo(name)
	if err != nil {
		return "", err
	}
	reason := errOffline
	if !offline() {
		dir, err := r.downloadWithConfig(ctx, files, progress)
		if !errors.Is(err, errUnreachable) {
			return dir, err
		}
		reason = err
	}
	dir = r.snapshot(r.cachedCommit())
	if last := files[len(files)-1]; !exists(filepath.Join(dir, last)) {
		return "", fmt.Errorf("%s is not in the cache, and %w; connect to the hub, or give a folder that holds its %s", name, reason, last)
	}
	fmt.Fprintf(progress, "Using the cached copy of %s: %v\n", name, reason)
	return dir, nil
}

var errOffline = errors.New("TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set")

// A repo is one revision of a model or a data set, on the hub and in the cache.
type repo struct {
	kind            string // model or dataset
	id, revision    string
	endpoint, token string
	cache           string
	extra           []string // files that are wanted if they exist
}

var (
	idPattern       = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	revisionPattern = regexp.MustCompile(`^\w[\w.+-]*(/\w[\w.+-]*)*$`)
)

func openRepo(name string) (repo, error) {
	id, revision, pinned := strings.Cut(name, "@")
	if !pinned {
		revision = "main"
	}
	if !idPattern.MatchString(id) || !revisionPattern.MatchString(revision) {
		return repo{}, fmt.Errorf("%q is not a model's name on the hub, which is owner/name or owner/name@revision", name)
	}
	return newRepo("model", id, revision)
}

func newRepo(kind, id, revision string) (repo, error) {
	cache, err := cacheDir()
	if err != nil {
		return repo{}, err
	}
	token, err := savedToken()
	return repo{kind: kind, id: id, revision: revision, endpoint: endpoint(), token: token, cache: cache}, err
}

func (r repo) downloadConfig(ctx context.Context, progress io.Writer) (commit string, err error) {
	config, err := r.stat(ctx, r.revision, configFile, progress)
	if err != nil {
		return "", err
	}
	return config.commit, r.store(ctx, config, progress)
}

func (r repo) downloadWithConfig(ctx context.Context, files []string, progress io.Writer) (dir string, err error) {
	commit, err := r.downloadConfig(ctx, progress)
	if err != nil {
		return "", err
	}
	others := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return file == configFile })
	if err := r.storeAll(ctx, commit, others, progress); err != nil {
		return "", err
	}
	if r.cachedCommit() == r.revision { // a ref that exists may name a snapshot with weights
		err = r.saveRef(commit)
	}
	return r.snapshot(commit), err
}

func (r repo) download(ctx context.Context, progress io.Writer, accept func(string) error) (string, error) {
	commit, err := r.downloadConfig(ctx, progress)
	if err != nil {
		return "", err
	}
	dir := r.snapshot(commit)
	if err := accept(filepath.Join(dir, configFile)); err != nil {
		return "", err
	}
	// From here on the commit is named, since a branch can move meanwhile.
	weights, err := r.weightNames(ctx, commit, progress)
	if err != nil {
		return "", err
	}
	// The weights come last, so a snapshot that has them also has whichever optional files exist.
	if err := r.storeAll(ctx, commit, slices.Concat(smallFiles(dir), r.extra, weights), progress); err != nil {
		return "", err
	}
	// Last, so that an interrupted update leaves the older snapshot in use.
	return dir, r.saveRef(commit)
}

// storeAll finds every file before a large one is fetched.
func (r repo) storeAll(ctx context.Context, commit string, names []string, progress io.Writer) error {
	var files []remoteFile
	for _, name := range names {
		file, err := r.stat(ctx, commit, name, progress)
		if errors.Is(err, errNoFile) && slices.Contains(slices.Concat(optionalFiles, processorFiles, r.extra), name) {
			continue
		}
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	for _, file := range files {
		if err := r.store(ctx, file, progress); err != nil {
			return err
		}
	}
	return nil
}

// weightNames returns the single file of weights, or else the shards that the index lists.
func (r repo) weightNames(ctx context.Context, commit string, progress io.Writer) ([]string, error) {
	if _, err := r.stat(ctx, commit, weightsFile, progress); !errors.Is(err, errNoFile) {
		return []string{weightsFile}, err
	}
	index, err := r.stat(ctx, commit, indexFile, progress)
	if errors.Is(err, errNoFile) {
		return nil, fmt.Errorf("%s has no safetensors weights; load it in transformers, call save_pretrained, and give that folder", r.id)
	}
	if err != nil {
		return nil, err
	}
	if err := r.store(ctx, index, progress); err != nil {
		return nil, err
	}
	return shardNames(r.snapshot(commit))
}
