package ranking

import (
	"context"
	"slices"
	"testing"

	"github.com/forage/forage/internal/vectors"
)

// listing ranks these rows, and notes how many it is asked for.
func listing(asked *[]int, rows ...int) Ranker {
	return func(_ context.Context, _ string, top int) (matches []vectors.Match, err error) {
		*asked = append(*asked, top)
		for _, row := range rows[:min(top, len(rows))] {
			matches = append(matches, vectors.Match{Row: row, Score: 1000})
		}
		return matches, nil
	}
}

func TestFusionAddsReciprocalRanksAndGivesATieToTheEarlierRow(t *testing.T) {
	var asked []int
	got, err := Fuse(listing(&asked, 9, 5, 7), listing(&asked, 2, 5))(t.Context(), "", 3)
	want := []vectors.Match{{Row: 5, Score: 2. / 62}, {Row: 2, Score: 1. / 61}, {Row: 9, Score: 1. / 61}}
	if err != nil || !slices.Equal(got, want) || !slices.Equal(asked, []int{100, 100}) {
		t.Errorf("got %v and %v, after asking for %v", got, err, asked)
	}
}

func TestARerankerReadsItsCandidatesOrAsManyAsAreAskedFor(t *testing.T) {
	var asked []int
	rank := Cached(Rerank(listing(&asked, 1, 3, 2, 4), 3, func(_ context.Context, _ string, rows []int) (scores []float32, err error) {
		for _, row := range rows {
			scores = append(scores, float32(row))
		}
		return scores, nil
	}), 10)
	for _, c := range [][2]int{{1, 3}, {4, 4}, {1, 3}} {
		got, err := rank(t.Context(), "", c[0])
		if err != nil || len(got) != c[0] || got[0] != (vectors.Match{Row: c[1], Score: float64(c[1])}) {
			t.Errorf("the top %d are %v, with %v", c[0], got, err)
		}
	}
	if !slices.Equal(asked, []int{3, 4}) {
		t.Errorf("the first ranker was asked for %v", asked)
	}
}
