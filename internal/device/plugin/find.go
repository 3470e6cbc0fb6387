package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// folderVariable names the only folder to look in, for machines that must not download.
const folderVariable = "FORAGE_PLUGINS"

var errNotFetched = errors.New("not downloaded yet")

// find returns the first root that holds the bundle.
func (b bundle) find(ctx context.Context) (string, error) {
	if root := os.Getenv(folderVariable); root != "" {
		if !b.in(root) {
			return "", problem{
				fmt.Sprintf("%s is %s, which has no %s", folderVariable, root, b.Plugin),
				fmt.Sprintf("fill it with `%s`, or unset the variable", b.installCommand(root)),
			}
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
	if b.Toolkit != "" {
		if root, ok := b.installedByPip(ctx); ok {
			return root, nil
		}
	}
	return "", errNotFetched
}

// installedByPip asks the Python on the PATH for the pinned plugin. It must come with
// all its libraries, or it would have to be mixed with ones from elsewhere.
func (b bundle) installedByPip(ctx context.Context) (root string, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// The first entry of sys.path is the working folder.
	paths, err := exec.CommandContext(ctx, "python3", "-c", `import sys; print(*sys.path[1:], sep="\n")`).Output()
	if err != nil {
		return "", false
	}
	project, _, _ := strings.Cut(b.Wheels[0].File, "-")
	receipt := project + "-" + b.Wheels[0].Version + ".dist-info"
	for line := range strings.Lines(string(paths)) {
		root := strings.TrimSuffix(line, "\n")
		if !filepath.IsAbs(root) || !b.in(root) || !exists(filepath.Join(root, receipt)) {
			continue
		}
		if _, err := b.toolkit(root); err == nil && b.checkLibraries(root) == nil {
			return root, true
		}
	}
	return "", false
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
