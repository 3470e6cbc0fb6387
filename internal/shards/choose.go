package shards

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/hub"
)

var (
	prose    = regexp.MustCompile(`(?i)\.(txt|md|markdown)$`)
	dataFile = regexp.MustCompile(`(?i)\.(jsonl?|csv|tsv)(\.gz|\.zst)?$`)
	// numbered matches a shard as the hub, Spark and the hub's own conversion name one, and holds what its fellows share.
	numbered = regexp.MustCompile(`^(?:(.*-)\d{3,}-of-\d{3,}[^/]*|((?:.*/)?part-)\d{5}[^/]*|((?:.*/)?)0\d{3,})\.parquet$`)
	counted  = regexp.MustCompile(`-of-(\d{3,})[^/]*$`)
	number   = regexp.MustCompile(`\d+(-of-\d+)?`)
)

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }
func isParquet(name string) bool { return strings.HasSuffix(name, ".parquet") }

func areShardsOfOne(a, b string) bool {
	return a != b && numbered.MatchString(a) && numbered.MatchString(b) && patternOf(a) == patternOf(b)
}

// patternOf returns a pattern for a shard and its fellows.
func patternOf(file string) string {
	if numbered.MatchString(file) {
		return numbered.ReplaceAllString(file, "${1}${2}${3}*.parquet")
	}
	folder, name := path.Split(file)
	return folder + number.ReplaceAllLiteralString(name, "*")
}

// chooseInFolder takes the Parquet files, or else those in any other format. They must differ only in their numbers,
// so that a test set is never taken for a part of the training set beside it.
func chooseInFolder(name string, files []string) ([]string, error) {
	isData := dataFile.MatchString
	if slices.ContainsFunc(files, isParquet) {
		isData = isParquet
	}
	files = slices.DeleteFunc(files, func(file string) bool { return !isData(file) })
	for _, file := range files {
		if first, other := patternOf(files[0]), patternOf(file); other != first {
			return nil, severalSets(name, first, other)
		}
	}
	return checked(name, files)
}

func chooseInListing(name string, listing hub.Listing) ([]string, error) {
	wanted := listing.Path
	switch {
	case slices.Contains(listing.Files, wanted):
		return []string{wanted}, nil
	case isPattern(wanted):
		return checked(name, slices.DeleteFunc(listing.Files, func(file string) bool {
			matches, _ := path.Match(wanted, file) // a malformed pattern matches nothing
			return !matches
		}))
	}
	folder := strings.TrimPrefix(wanted+"/", "/")
	return chooseInFolder(name, slices.DeleteFunc(listing.Files, func(file string) bool { return !strings.HasPrefix(file, folder) }))
}

// checked puts the files in order, and refuses the shards of several splits. A folder, or a pattern that picks no numbers,
// must have as many shards as their names say.
func checked(name string, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, fmt.Errorf("%s stands for no data file", name)
	}
	slices.Sort(files)
	found := map[string]int{}
	for _, file := range files {
		found[patternOf(file)]++
	}
	base := path.Base(name)
	isWhole := !isPattern(name) || !strings.ContainsAny(base, "0123456789[?") || base == path.Base(patternOf(files[0]))
	for _, file := range files {
		first, other := patternOf(files[0]), patternOf(file)
		if numbered.MatchString(files[0]) && numbered.MatchString(file) && path.Base(first) != path.Base(other) {
			return nil, severalSets(name, first, other)
		}
		count := counted.FindStringSubmatch(file)
		if count == nil || !isWhole {
			continue
		}
		switch all, _ := strconv.Atoi(count[1]); {
		case found[other] < all:
			return nil, fmt.Errorf("%s has only %d of its %d shards: fetch the others, or name these one by one", name, found[other], all)
		case found[other] > all:
			return nil, fmt.Errorf("%s has %d shards, but %s is one of %d: remove those of another version", name, found[other], file, all)
		}
	}
	return files, nil
}

func severalSets(name, first, other string) error {
	return fmt.Errorf("%s holds several data sets, such as %s and %s: name one by such a pattern, in quotes", name, first, other)
}
