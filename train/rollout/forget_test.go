package rollout_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

var longPassage = strings.Repeat("x", 30)

// forgetful has observations of 35 tokens, and stubs of 3.
func forgetful(context int, actions ...string) *rollout.Env {
	next := func(c scripted.Cue) string { return actions[strings.Count(c.Context, lookUp)] }
	env := scripted.Env(&scripted.Sampler{Script: next}, scripted.Finds(longPassage))
	env.Observation, env.Forgotten, env.OnFullContext = "({passages})", "-", rollout.Forget
	env.Context, env.Turns, env.TurnTokens, env.AnswerTokens = context, 9, 8, 6
	return env
}

// contexts returns what each action was sampled after, with x for a whole passage.
func contexts(a rollout.Attempt) (list []string) {
	brief := strings.NewReplacer("Q: Why?", "Q", lookUp, "s", "1A "+longPassage, "x", " Again.", "!", " <answer>", "?")
	for _, turn := range a.Turns() {
		list = append(list, brief.Replace(scripted.Text(turn.Parent.Tokens())))
	}
	return list
}

func TestTheOldestObservationsAreForgottenAndTheEpisodeGoesOn(t *testing.T) {
	a := play(t, forgetful(200, lookUp, lookUp, lookUp, lookUp, lookUp, lookUp, answer))
	want := []string{"Q", "Qs(x)", "Qs(x)s(x)", "Qs(x)s(x)s(x)", "Qs(x)s(x)s(x)s(x)", "Qs(-)s(-)s(-)s(-)s(x)", "Qs(-)s(-)s(-)s(-)s(x)s(x)"}
	if got := contexts(a); !slices.Equal(got, want) || a.Last.End != rollout.Answered || a.Searches() != 6 {
		t.Errorf("the contexts are %q, want %q; the episode ends as %q after %d searches", got, want, a.Last.End, a.Searches())
	}

	text, err := json.Marshal(a.Record())
	var record rollout.Record
	if err != nil || json.Unmarshal(text, &record) != nil {
		t.Fatal(err)
	}
	if saved, err := record.Attempt(nil); err != nil || !slices.Equal(contexts(saved), want) {
		t.Errorf("the record's contexts are %q (%v)", contexts(saved), err)
	}
}

func TestAnAnswerIsForcedWhenForgettingIsNotEnough(t *testing.T) {
	a := play(t, forgetful(78, lookUp, lookUp, lookUp, "a</answer>"))
	want := []string{"Q", "Qs(x)", "Qs(-)s(x)", "Qs(-)s(x)s?"}
	if got := contexts(a); !slices.Equal(got, want) || a.Last.End != rollout.ContextFull {
		t.Errorf("the contexts are %q, want %q; the episode ends as %q", got, want, a.Last.End)
	}
}

func TestADemonstrationForgetsAsAnEpisodeWould(t *testing.T) {
	search := `{"action":"` + lookUp + `","hits":[{"title":"A","text":"` + longPassage + `"}]},`
	path := filepath.Join(t.TempDir(), "demos.jsonl")
	if err := os.WriteFile(path, []byte(`{"question":"Why?","turns":[`+search+search+`{"action":"`+answer+`"}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	attempts, err := forgetful(90).ReadDemonstrations(t.Context(), path)
	if err != nil || contexts(attempts[0])[2] != "Qs(-)s(x)" {
		t.Errorf("got %+v and %v", attempts, err)
	}
}

func TestAReminderIsNotForgotten(t *testing.T) {
	env := forgetful(100)
	env.Sampler = scripted.Says("Hm.", lookUp, lookUp, answer)
	if got, want := contexts(play(t, env))[3], "QHm.!s(-)s(x)"; got != want {
		t.Errorf("the last context is %q, want %q", got, want)
	}
}
