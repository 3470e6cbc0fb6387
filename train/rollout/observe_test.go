package rollout_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/forage/forage/train/internal/scripted"
)

// The tags take 6 tokens, and each passage 3 more than its text, with 1 between them.
func TestTrimming(t *testing.T) {
	for _, c := range []struct {
		name     string
		passages []string
		limit    int
		want     string
		trimmed  bool
	}{
		{"nothing found", nil, 6, "", false},
		{"an exact fit", []string{"one two", "six"}, 23, "1A one two\n2B six", false},
		{"one token over loses a whole word", []string{"one two", "six"}, 22, "1A one\n2B six", true},
		{
			"the longest is cut, wherever it stands", []string{"six", "aaaaaaaaa bbbbbbbbb ccccccccc", "ten"}, 50,
			"1A six\n2B aaaaaaaaa bbbbbbbbb\n3C ten", true,
		},
		{"no spaces to cut at", []string{"北京是中国的首都"}, 32, "1A 北京是中国的首", true},
		{"no room for the last passage", []string{"one", "two", "six"}, 13, "1A one", true},
		{"no room for any", []string{"one"}, 9, "", true},
	} {
		env := scripted.Env(scripted.Says(lookUp, answer), scripted.Finds(c.passages...))
		env.ObservationTokens = c.limit
		turn := play(t, env).First
		if got, want := scripted.Text(turn.Observation), "<information>"+c.want+"</information>"; got != want || turn.Trimmed != c.trimmed {
			t.Errorf("%s: got %q (trimmed: %v), want %q", c.name, got, turn.Trimmed, want)
		}
	}
}

func TestHitsAreExactlyWhatWasShown(t *testing.T) {
	passage := rapid.StringOfN(rapid.RuneFrom([]rune("ab é北京\u3000🙂")), 0, 80, -1)
	rapid.Check(t, func(t *rapid.T) {
		passages := rapid.SliceOfN(passage, 0, 3).Draw(t, "passages")
		env := scripted.Env(scripted.Says(lookUp, answer), scripted.Finds(passages...))
		env.Passage, env.ObservationTokens = "({title}:{text})", rapid.IntRange(6, 200).Draw(t, "limit")
		turn := play(t, env).First

		shown, lost := "", len(turn.Hits) < len(passages)
		for i, hit := range turn.Hits {
			if !strings.HasPrefix(passages[i], hit.Text) || !utf8.ValidString(hit.Text) {
				t.Fatalf("%q was cut to %q", passages[i], hit.Text)
			}
			shown += fmt.Sprintf("(%s:%s)", hit.Title, hit.Text)
			lost = lost || hit.Text != passages[i]
		}
		got := scripted.Text(turn.Observation)
		if got != "<information>"+shown+"</information>" || len(turn.Observation) > env.ObservationTokens || turn.Trimmed != lost {
			t.Fatalf("showed %q in %d tokens, and recorded %q (trimmed: %v)", got, len(turn.Observation), shown, turn.Trimmed)
		}
	})
}

func TestAnObservationNeedsRoomForItsTags(t *testing.T) {
	env := scripted.Env(scripted.Says(lookUp), scripted.Finds("one"))
	env.ObservationTokens = 5
	_, err := env.Root(t.Context(), scripted.Task("Why?"), 1)
	expectError(t, err, "raise episode.observation_tokens")
}
