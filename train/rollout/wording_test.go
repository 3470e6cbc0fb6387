package rollout_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// thinking opens a thought at the end of every prompt.
type thinking struct{ scripted.Tokenizer }

func (t thinking) Prompt(messages []lm.Message) ([]int32, error) {
	tokens, err := t.Tokenizer.Prompt(messages)
	return append(tokens, scripted.Tokens("<think>\n")...), err
}

func TestAThoughtThatThePromptOpensIsWhole(t *testing.T) {
	for _, first := range []string{"so</think>" + lookUp, "<think>so</think>" + lookUp} {
		env := scripted.Env(scripted.Says(first, "<think>yes</think>"+answer), scripted.Finds("one"))
		env.Tokenizer = thinking{}
		a := play(t, env)
		saved, err := a.Record().Attempt(nil)
		if err != nil || !reward.WellFormed(a) || !reward.WellFormed(saved) || a.First.Thought() != "so" {
			t.Errorf("%q is ill formed, or thinks %q (%v)", first, a.First.Thought(), err)
		}
	}
}

func TestADemonstrationGoesOnInThatThoughtOrClosesIt(t *testing.T) {
	for thought, want := range map[string]string{"<think>so</think>": "so</think>", "": "\n</think>\n\n"} {
		path := filepath.Join(t.TempDir(), "demos.jsonl")
		if err := os.WriteFile(path, []byte(`{"question":"q","turns":[{"action":"`+thought+answer+`"}]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		env := scripted.Env(nil, nil)
		env.Tokenizer = thinking{}
		attempts, err := env.ReadDemonstrations(t.Context(), path)
		if err != nil || scripted.Text(attempts[0].Last.Tokens()) != "Q: q<think>\n"+want+answer {
			t.Errorf("%q gave %+v and %v", thought, attempts, err)
		}
	}
}

// trusting shows what was trusted, by putting it in capitals.
type trusting struct{ scripted.Tokenizer }

func (trusting) Trust(text string) string { return strings.ReplaceAll(text, "<|x|>", "<|X|>") }
func (trusting) BareTemplate() string     { return "bare" }

func (t trusting) PromptBy(template string, messages []lm.Message) ([]int32, error) {
	return t.Prompt(append([]lm.Message{{Role: "system", Content: template}}, messages...))
}

func TestOnlyTheProtocolsWordingIsTrusted(t *testing.T) {
	const x = "<|x|>"
	env := scripted.Env(scripted.Says("Hm.", lookUp, answer), scripted.Finds("passage"+x))
	env.Tokenizer, env.Template = trusting{}, rollout.NoTemplate
	env.System, env.Prompt, env.Reminder = "s"+x, "p"+x+"{question}", "r"+x
	env.Observation, env.Passage = "o"+x+"{passages}", "{text}t"+x
	group, err := env.Play(t.Context(), scripted.Task("question"+x), 1, 1)
	const want = "bares<|X|>p<|X|>question<|x|>Hm.r<|X|>" + lookUp + "o<|X|>passage<|x|>t<|X|>" + answer
	if err != nil || scripted.Text(group[0].Last.Tokens()) != want {
		t.Errorf("got %q and %v", scripted.Text(group[0].Last.Tokens()), err)
	}
}

func TestASnippetShowsTheWordsThatMatched(t *testing.T) {
	filler := strings.Repeat("the rest is of no use. ", 9)
	for _, c := range []struct{ query, text, want string }{
		{"the Avon bridge", filler + "A bridge spans the AVON. " + filler, "… use. A bridge spans the AVON. the"},
		{"the river", "The river is wide. " + filler + "The river ends.", "The river is wide. the rest is of no"},
		{"洛阳的寺", strings.Repeat("无关内容。", 9) + "寺在洛阳。", "… 内容。寺在洛阳。"},
	} {
		env := scripted.Env(scripted.Says("<search>"+c.query+"</search>", answer), scripted.Finds(c.text))
		env.SnippetBytes = 40
		if got := play(t, env).First.Hits[0].Text; got != c.want {
			t.Errorf("%q shows %q, want %q", c.query, got, c.want)
		}
	}
}

// unthinking ends every prompt with an empty thought, as Qwen's templates do when thinking is off.
type unthinking struct{ scripted.Tokenizer }

func (t unthinking) Prompt(messages []lm.Message) ([]int32, error) {
	tokens, err := t.Tokenizer.Prompt(messages)
	return append(tokens, scripted.Tokens("<think>\n\n</think>\n\n")...), err
}

func TestAnActionNeedsNoThoughtWhereThePromptHasSkippedIt(t *testing.T) {
	for action, want := range map[string]string{answer: "", "<think>so</think>" + answer: "so"} {
		env := scripted.Env(scripted.Says(action), nil)
		env.Tokenizer = unthinking{}
		if a := play(t, env); !reward.WellFormed(a) || a.First.Thought() != want {
			t.Errorf("%q is ill formed, or thinks %q", action, a.First.Thought())
		}
	}
}
