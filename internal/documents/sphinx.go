package documents

import (
	"os"
	"path/filepath"
	"regexp"
)

var sphinxExtra = regexp.MustCompile(`^(_sources|(genindex(-.+)?|[a-z]+-modindex|search)(\.html)?)$`)

// RepeatsASite reports a file or folder that Sphinx writes beside a site's pages, and that only repeats or lists them.
func RepeatsASite(path string) bool {
	if !sphinxExtra.MatchString(filepath.Base(path)) {
		return false
	}
	_, err := os.Lstat(filepath.Join(filepath.Dir(path), "searchindex.js"))
	return err == nil
}
