package rundir

import (
	"path/filepath"
	"strings"
)

// MovedAlong returns where a path that a run has stored lies now, if it is gone and was moved together with the run.
// from is the run's folder, or one inside it. The path is returned as it is if it still exists, or is not found.
func MovedAlong(from, path string) string {
	from, err := filepath.Abs(from)
	if err != nil || !filepath.IsAbs(path) || exists(path) {
		return path
	}
	// The longest ending comes first, since every run has a checkpoints/step-N.
	for ending := path[1:]; ending != ""; _, ending, _ = strings.Cut(ending, "/") {
		for dir := filepath.Dir(from); dir != "/"; dir = filepath.Dir(dir) {
			moved := filepath.Join(dir, ending)
			if exists(moved) && !Is(dir) && filepath.Base(dir) != checkpointsDir {
				return moved
			}
		}
	}
	return path
}
