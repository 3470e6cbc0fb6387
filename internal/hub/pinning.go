package hub

import (
	"context"
	"io"
	"slices"
)

// Files downloads those of the named files that are on the hub. It returns every file's path,
// and names that will always mean these very files.
func Files(ctx context.Context, progress io.Writer, names ...string) (paths, pinned []string, err error) {
	paths, pinned = slices.Clone(names), slices.Clone(names)
	for i, name := range names {
		if !IsData(name) {
			continue
		}
		paths[i], pinned[i], err = Data(ctx, name, progress)
		if err != nil {
			return nil, nil, err
		}
	}
	return paths, pinned, nil
}
