package local

import (
	"context"
	"fmt"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/coverage"
)

// sampleGold looks in a corpus for a sample of each file's gold paragraphs, and warns where so many are missing that recall misleads.
func (m *Machine) sampleGold(ctx context.Context, corpus Corpus, files []*dataset.File) (total coverage.Count, _ error) {
	const enough = 0.9
	if corpus.Searcher == nil || corpus.showsSnippets() {
		return total, nil
	}
	for _, file := range files {
		count, err := coverage.Sample(ctx, corpus.Searcher, file.Questions)
		if err != nil {
			return total, fmt.Errorf("looking for the gold paragraphs of %s: %w", file.Path, err)
		}
		if float64(count.Held) < enough*float64(count.Sought) {
			m.warn(fmt.Sprintf("%s holds %d of %d gold paragraphs sampled from %s, and the titles of %d, so recall is likely to stay low.",
				corpus.Name, count.Held, count.Sought, file.Path, count.Titled))
		}
		total.Add(count)
	}
	return total, nil
}

// checkRecallEarnable is for a run's start. One that goes on from a checkpoint has only the warning, so that it can always resume.
func (d data) checkRecallEarnable() error {
	if d.rewardedGold.Sought == 0 || d.rewardedGold.Held > 0 {
		return nil
	}
	return usage.Errorf("reward.recall cannot be earned, since %s holds none of %d gold paragraphs that were sampled: "+
		"search a corpus that has them, or set reward.recall=0", d.corpus.Name, d.rewardedGold.Sought)
}
