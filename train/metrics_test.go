package train_test

import (
	"strings"
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func TestEpisodeMetrics(t *testing.T) {
	const search, answer = "<think></think><search>q</search>", "<think></think><answer>Paris</answer>"
	var group rollout.Group
	for _, episode := range []struct {
		passage string
		actions []string
	}{
		{"short", []string{search, search, answer}},
		{strings.Repeat("long ", 200), []string{search, "<answer>Rome</answer>"}},
		{"", []string{strings.Repeat("x", 99), answer}},
		{"", []string{answer}},
	} {
		env := scripted.Env(scripted.Says(episode.actions...), scripted.Finds(episode.passage))
		env.TurnTokens = 30
		played, err := env.Play(t.Context(), scripted.Task("Where?", "Paris"), 1, 1)
		if err != nil {
			t.Fatal(err)
		}
		group = append(group, played...)
	}
	loop, _ := loopOver(group)
	expectMetrics(t, run(t, loop), train.Metrics{
		"step": 1, "em": 3.0 / 4, "searches": 3.0 / 4, "format_rate": 2.0 / 4, "truncated_rate": 1.0 / 4, "context_full_rate": 0,
		"invalid_rate": 1.0 / 8, // of turns
		"trimmed_rate": 1.0 / 3, // of searches
	})
}

func TestTheGapIsMeasuredBeforeAnyUpdate(t *testing.T) {
	for miniBatches, gradientNorm := range map[int]float64{1: 1, 2: 1.5} {
		loop, learner := loopOver(rollout.Group{attempt(1, strings.Repeat("n", 90))}, rollout.Group{attempt(1, "aaaaaaaaa", "--", "b")})
		learner.Gap = map[int32]float32{'a': 0.5, 'b': -2}
		loop.MiniBatches = miniBatches
		expectMetrics(t, run(t, loop), train.Metrics{
			"gap/mean": 0.065, "gap/p95": 0.5, "gap/max": 2,
			"updates": float64(miniBatches), "gradient_norm": gradientNorm, "action_tokens": 50, "trained_tokens": 104,
		})
	}
}
