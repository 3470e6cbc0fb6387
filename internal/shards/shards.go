// Package shards finds the files of data sets: one file, or the shards that a folder, a pattern or a list of them stands for.
package shards

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/hub"
)

// A Set is one data set.
type Set struct {
	Name   string   // to show
	Pinned []string // names that Find takes for this very set, from any folder and at any later time
	Files  []File
}

// A File is one of a set's.
type File struct {
	Path   string // on this machine
	Pinned string
}

// Paths returns where the files are.
func Paths(sets ...Set) (paths []string) {
	for _, set := range sets {
		for _, file := range set.Files {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Find downloads what is on the hub. Neighbours that are named as the shards of one set are joined.
// A file that is not there is left for its reader to report.
func Find(ctx context.Context, progress io.Writer, names ...string) (sets []Set, err error) {
	for i, name := range names {
		find := findLocal
		if hub.IsData(name) {
			find = func(name string) (Set, error) { return findOnHub(ctx, name, progress) }
		}
		set, err := find(name)
		if err != nil {
			return nil, err
		}
		if i == 0 || !areShardsOfOne(names[i-1], name) {
			sets = append(sets, set)
			continue
		}
		last := &sets[len(sets)-1]
		last.Name = patternOf(name)
		last.Pinned = append(last.Pinned, set.Pinned...)
		last.Files = append(last.Files, set.Files...)
	}
	return sets, nil
}

func findLocal(name string) (Set, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return Set{}, err
	}
	set := Set{Name: name, Pinned: []string{absolute}}
	paths, err := localPaths(name)
	if err != nil {
		return Set{}, err
	}
	for _, path := range paths {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return Set{}, err
		}
		set.Files = append(set.Files, File{path, absolute})
	}
	return set, nil
}

func localPaths(name string) ([]string, error) {
	switch info, err := os.Stat(name); {
	case err == nil && info.IsDir():
		files, err := FilesIn(name)
		if err != nil {
			return nil, err
		}
		return chooseInFolder(name, files)
	case err == nil || !isPattern(name):
		return []string{name}, nil
	}
	matches, err := filepath.Glob(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return checked(name, matches)
}

// IsLearned reports the folder of a forage learn, which users often keep among the very documents that it reads.
func IsLearned(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "learn.json"))
	return err == nil
}

// FilesIn passes over what is hidden, and what forage learn has made.
func FilesIn(dir string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch isHidden := name != "." && strings.HasPrefix(path.Base(name), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case entry.IsDir() && name != "." && (isHidden || IsLearned(filepath.Join(dir, name))):
			return fs.SkipDir
		case !isHidden && !entry.IsDir():
			files = append(files, filepath.Join(dir, name))
		}
		return nil
	})
	return files, err
}

// IsFolderOfProse reports a folder that has text or Markdown besides a README, or has no shards in Parquet or JSON Lines.
func IsFolderOfProse(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return false
	}
	files, _ := FilesIn(name) // its reader reports what is wrong
	isProse := func(file string) bool {
		return prose.MatchString(file) && !strings.HasPrefix(filepath.Base(file), "README")
	}
	return slices.ContainsFunc(files, isProse) || !slices.ContainsFunc(files, IsShard)
}

// IsShard reports a file in Parquet or JSON Lines.
func IsShard(file string) bool {
	return isParquet(file) || strings.Contains(filepath.Base(file), ".jsonl")
}

// CountIn counts the files of a kind in a folder. Any other name has none.
func CountIn(name string, isOfKind func(file string) bool) int {
	files, _ := FilesIn(name) // Find reports what is wrong
	return len(slices.DeleteFunc(files, func(file string) bool { return !isOfKind(file) }))
}

func findOnHub(ctx context.Context, name string, progress io.Writer) (Set, error) {
	hasNoPath := strings.Count(name, "/") == strings.Count("hf://datasets/owner/name", "/")
	if isPattern(name) || hasNoPath || filepath.Ext(name) == "" {
		return findManyOnHub(ctx, name, progress)
	}
	path, pinned, err := hub.Data(ctx, name, progress)
	return Set{Name: name, Pinned: []string{pinned}, Files: []File{{path, pinned}}}, err
}

func findManyOnHub(ctx context.Context, name string, progress io.Writer) (Set, error) {
	listing, err := hub.List(ctx, name, progress)
	if err != nil {
		return Set{}, err
	}
	files, err := chooseInListing(name, listing)
	if err != nil {
		return Set{}, err
	}
	set := Set{Name: name, Pinned: []string{listing.Root + listing.Path}}
	if strings.HasSuffix(name, "/") && listing.Path != "" {
		set.Pinned[0] += "/" // or a folder with a dot in its name would be taken for a file
	}
	for _, file := range files {
		path, pinned, err := hub.Data(ctx, listing.Root+file, progress)
		if err != nil {
			return Set{}, err
		}
		set.Files = append(set.Files, File{path, pinned})
	}
	return set, nil
}
