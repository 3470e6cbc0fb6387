package rollout_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func TestAStoredEpisodeReplaysAsItWasPlayed(t *testing.T) {
	env := scripted.Env(scripted.Says(lookUp, lookUp, answer), scripted.Finds("one", strings.Repeat("two ", 200)))
	played, path := play(t, env), filepath.Join(t.TempDir(), "rollouts.jsonl")
	if err := records.Write(path, []rollout.Record{played.Record()}); err != nil {
		t.Fatal(err)
	}
	read, err := scripted.Env(nil, nil).ReadDemonstrations(t.Context(), path)
	if err != nil || len(read) != 1 {
		t.Fatalf("%d demonstrations, error %v", len(read), err)
	}
	a := read[0]
	if transcript(a) != transcript(played) || !slices.Equal(a.Last.Tokens(), played.Last.Tokens()) || a.Last.End != rollout.Answered {
		t.Errorf("got  %q\nwant %q", transcript(a), transcript(played))
	}
}

func TestBadDemonstrations(t *testing.T) {
	row := func(actions ...string) string {
		return `{"question": "Why?", "turns": [{"action": "` + strings.Join(actions, `"}, {"action": "`) + "\"}]}\n"
	}
	read := func(env *rollout.Env, text string) error {
		path := filepath.Join(t.TempDir(), "demos.jsonl")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := env.ReadDemonstrations(t.Context(), path)
		return err
	}
	env := scripted.Env(nil, nil)
	for _, c := range [][2]string{
		{"", "demos.jsonl holds no demonstrations"},
		{`{"question": "Why?", "answer": "a"}`, "forage synth demos"},
		{row(answer) + row(lookUp), "demos.jsonl:2: turn 1 is out of place"},
		{row(answer, answer), "demos.jsonl:1: turn 1 is out of place"},
		{row(lookUp, "", answer), "demos.jsonl:1: turn 2 is out of place"},
		{row(strings.Repeat("x", 4081) + answer), "demos.jsonl:1: the episode has 4097 tokens"},
	} {
		expectError(t, read(env, c[0]), c[1])
	}
	env.Prompt = "{passages} {question}"
	expectError(t, read(env, row(answer)), "no index to search")
}

func TestAConversationTrainsItsLastReplyAndItsEnd(t *testing.T) {
	env, path := scripted.Env(nil, nil), filepath.Join(t.TempDir(), "chat.jsonl")
	env.EndOfReply = []int32{scripted.End}
	read := func(messages ...lm.Message) ([]rollout.Attempt, error) {
		if err := records.Write(path, []rollout.Demonstration{{Messages: messages}}); err != nil {
			t.Fatal(err)
		}
		return env.ReadDemonstrations(t.Context(), path)
	}
	attempts, err := read(lm.Message{Role: "user", Content: "a"}, lm.Message{Role: "assistant", Content: "b"})
	if err != nil || !slices.Equal(attempts[0].First.Parent.Tokens(), []int32{scripted.User, 'a', scripted.Assistant}) ||
		!slices.Equal(attempts[0].Last.Action.Tokens, []int32{'b', scripted.End}) {
		t.Errorf("got %+v, %v", attempts, err)
	}
	_, err = read(lm.Message{Role: "assistant", Content: "b"}, lm.Message{Role: "user", Content: "a"})
	expectError(t, err, `chat.jsonl:1: "messages" must`)
}
