package main

import (
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/forage/forage/train/recipe"
)

// checkSpace makes sure that the disk holds the checkpoints that will exist at once.
func (t *training) checkSpace(dir string, done, existing int) error {
	s, nearest := t.settings, dir
	var disk syscall.Statfs_t
	for syscall.Statfs(nearest, &disk) != nil && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	const forLogs = 16 << 20
	count := checkpointsAtOnce(s, done, existing)
	needed, free := float64(count)*float64(t.plan.SavedBytes)+forLogs, float64(disk.Bavail)*float64(disk.Bsize)
	if disk.Blocks > 0 && needed > free { // some network file systems give no size
		return fmt.Errorf("%s has %s of free space, and needs %s for %d more checkpoints of %s: free some, or lower save.keep, or use LoRA",
			dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(needed)), count, humanize.IBytes(uint64(t.plan.SavedBytes)))
	}
	return nil
}

// checkpointsAtOnce counts those that will be added to the existing ones: the last few, the best, and the one being written.
func checkpointsAtOnce(s recipe.Settings, done, existing int) int {
	every := s.Save.Every
	if len(s.Eval.Data) > 0 && s.Eval.Every > 0 {
		every = min(every, s.Eval.Every)
	}
	return max(min((s.Steps-1)/every-done/every+1, min(s.Save.Keep, s.Steps)+2-existing), 1)
}
