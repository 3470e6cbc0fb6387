package local

import (
	"context"
	"fmt"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/coverage"
)

// checkRecall looks in a corpus for a sample of each file's gold paragraphs, and warns where so many are missing that
// recall misleads. If recall is rewarded and none is there at all, the run is refused.
func (m *Machine) checkRecall(ctx context.Context, corpus Corpus, files []*dataset.File, isRewarded bool) error {
	const enough = 0.9
	if corpus.Searcher == nil || corpus.showsSnippets() {
		return nil
	}
	sought, held := 0, 0
	for _, file := range files {
		count, err := coverage.Sample(ctx, corpus.Searcher, file.Questions)
		if err != nil {
			return fmt.Errorf("looking for the gold paragraphs of %s: %w", file.Path, err)
		}
		if float64(count.Held) < enough*float64(count.Sought) {
			m.warn(fmt.Sprintf("%s holds %d of %d gold paragraphs sampled from %s, and the titles of %d, so recall cannot pass about %.2f.",
				corpus.Name, count.Held, count.Sought, file.Path, count.Titled, float64(count.Held)/float64(count.Sought)))
		}
		sought += count.Sought
		held += count.Held
	}
	if isRewarded && sought > 0 && held == 0 {
		return usage.Errorf("reward.recall cannot be earned, since %s holds none of %d gold paragraphs that were sampled: "+
			"search a corpus that has them, or set reward.recall=0", corpus.Name, sought)
	}
	return nil
}
