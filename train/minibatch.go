package train

import "slices"

// A miniBatch holds the whole groups of one update.
type miniBatch struct {
	all     []*example // which the normaliser counts, and the critic trains on
	trained []*example // which the policy trains on: all, less the groups that are skipped
}

// split deals out the groups before it skips any, so that skipping moves no other group to another update.
func (l *Loop) split(groups [][]*example) []miniBatch {
	batches := make([]miniBatch, min(max(l.MiniBatches, 1), len(groups)))
	for i := range batches {
		b := &batches[i]
		for _, group := range groups[i*len(groups)/len(batches) : (i+1)*len(groups)/len(batches)] {
			b.all = append(b.all, group...)
			if !l.SkipSilentGroups || !isSilent(group) {
				b.trained = append(b.trained, group...)
			}
		}
	}
	return batches
}

// isSilent reports whether every advantage of a group is zero. Importance weights only scale
// advantages, so the answer is the same before and after them.
func isSilent(group []*example) bool {
	for _, e := range group {
		for _, t := range e.Targets {
			if t.Advantage != 0 {
				return false
			}
		}
	}
	return true
}

// policyBatches returns the mini-batches that have something left for the policy to train on.
func policyBatches(batches []miniBatch) []miniBatch {
	return slices.DeleteFunc(slices.Clone(batches), func(b miniBatch) bool { return len(b.trained) == 0 })
}

func trainedIn(batches []miniBatch) (examples []*example) {
	for _, b := range batches {
		examples = append(examples, b.trained...)
	}
	return examples
}
