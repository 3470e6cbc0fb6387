package preflight

import (
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/forage/forage/train/recipe"
)

// CheckpointsAtOnce counts those that will be added to the existing ones, after so many steps are done:
// the last few, the best, and the one being written.
func CheckpointsAtOnce(s recipe.Settings, done, existing int) int {
	every := s.Save.Every
	if len(s.Eval.Data) > 0 && s.Eval.Every > 0 {
		every = min(every, s.Eval.Every)
	}
	toBeSaved := (s.Steps-1)/every - done/every + 1
	toBeKept := min(s.Save.Keep, s.Steps) + 2 - existing
	return max(min(toBeSaved, toBeKept), 1)
}

// CheckDisk makes sure that a folder, which need not exist yet, has room for some checkpoints.
func CheckDisk(dir string, checkpoints int, bytesEach int64) error {
	var stats syscall.Statfs_t
	nearest := dir
	for syscall.Statfs(nearest, &stats) != nil && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	const forLogs = 16 << 20
	needed := float64(checkpoints)*float64(bytesEach) + forLogs
	free := float64(stats.Bavail) * float64(stats.Bsize)
	if stats.Blocks == 0 || needed <= free { // some network file systems give no size
		return nil
	}
	return fmt.Errorf("%s has %s of free space, and needs %s for %d more checkpoints of %s: free some, or lower save.keep, or use LoRA",
		dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(needed)), checkpoints, humanize.IBytes(uint64(bytesEach)))
}
