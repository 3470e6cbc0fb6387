package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// folderVariable names the only folder to look in, for machines that must not download.
const folderVariable = "FORAGE_PLUGINS"

var errNotFetched = errors.New("not downloaded yet")

// obtain returns a root that holds the bundle, downloading it if there is none.
func (b bundle) obtain(ctx context.Context, progress io.Writer) (root string, err error) {
	root, err = b.find(ctx)
	if errors.Is(err, errNotFetched) {
		return b.fetch(ctx, progress)
	}
	return root, err
}

// find returns the first root that holds the bundle.
func (b bundle) find(_ context.Context) (string, error) {
	if root := os.Getenv(folderVariable); root != "" {
		if !b.in(root) {
			return "", fmt.Errorf("%s is %s, which has no %s", folderVariable, root, b.Plugin)
		}
		return filepath.Abs(root)
	}
	roots := besideExecutable()
	if cache, err := b.cacheRoot(); err == nil { // fetch reports the error, should it come to that.
		roots = append(roots, cache)
	}
	for _, root := range roots {
		if b.in(root) {
			return root, nil
		}
	}
	return "", errNotFetched
}

// executable is a variable so that tests can lay out an archive. On Linux it resolves links.
var executable = os.Executable

// besideExecutable lists where an installation or a release archive keeps plugins.
func besideExecutable() []string {
	path, err := executable()
	if err != nil {
		return nil
	}
	dir := filepath.Dir(path)
	return []string{filepath.Join(dir, "..", "lib", "forage"), filepath.Join(dir, "lib")}
}
