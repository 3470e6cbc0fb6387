package local

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func tokenizerIn(t *testing.T, dir string) *tokenize.Tokenizer {
	tokenizer := must(tokenize.Load(dir))(t)
	t.Cleanup(tokenizer.Close)
	return tokenizer
}

// A speaker says its actions in turn, each with the special tokens that it spells. One that ends with none is cut off.
type speaker struct {
	*tokenize.Tokenizer
	actions []string
}

func (s *speaker) Sample(_ context.Context, _ lm.Request) ([]lm.Completion, error) {
	tokens, err := s.Encode(s.Trust(s.actions[0]))
	s.actions = s.actions[1:]
	c := lm.Completion{Tokens: tokens, Finish: lm.EndToken}
	if s.Bytes(tokens[len(tokens)-1]) != nil {
		c.Finish = lm.TokenLimit
	}
	return []lm.Completion{c}, err
}

var places = scripted.Shelf{
	{ID: "b", Title: "Bath", Text: "It lies on the \"Avon\".\nSo é."}, {ID: "a", Title: "Avon", Text: "A river."},
}

// nativeEnv has the tools and the wording of testdata/make_native.py.
func nativeEnv(t *testing.T, tokenizer *tokenize.Tokenizer, more ...recipe.Override) *rollout.Env {
	s := must(recipe.Load(true, append([]recipe.Override{
		recipe.Set("episode.protocol", "native"), recipe.Set("episode.context", 2000),
		recipe.Set("episode.prompt", "Reason between <think> and </think>. {question}"),
		recipe.Set("episode.passage", "{number}. {title}: {text}\n"),
	}, more...)...))(t)
	years := rollout.OwnTool{
		Description: "Counts <the> years.",
		Schema: `{"type": "object", "properties": {"to": {"type": "integer"}, "from": {"type": "integer"}},
			"required": ["to", "from"]}`,
		Call: func(_ context.Context, c rollout.Call) (string, error) { return c.Argument, nil },
	}
	return prompter{s.Episode, tokenizer, 1, map[rollout.Tool]rollout.OwnTool{"years": years}}.env(nil, places)
}

func playNative(t *testing.T, env *rollout.Env, actions ...string) rollout.Attempt {
	t.Helper()
	env.Sampler = &speaker{env.Tokenizer.(*tokenize.Tokenizer), actions}
	return must(env.Play(t.Context(), scripted.Task("Où est Bath?", "England"), 1, 1))(t)[0]
}

func spelt(env *rollout.Env, tokens []int32) (text string) {
	for _, token := range tokens {
		text += string(env.Tokenizer.(*tokenize.Tokenizer).Spelling(token))
	}
	return text
}

func jsonCall(name, arguments string) string {
	return "<tool_call>\n{\"name\": \"" + name + "\", \"arguments\": " + arguments + "}\n</tool_call>"
}

func xmlCall(name string, parameters ...string) string {
	text := "<tool_call>\n<function=" + name + ">\n"
	for pair := range slices.Chunk(parameters, 2) {
		text += "<parameter=" + pair[0] + ">\n" + pair[1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

var (
	inJSON = []string{
		jsonCall("search", `{"query": "Bath"}`),
		jsonCall("search", `{"query": "Avon \"é\""}`) + "\n" + jsonCall("years", `{"to": 2000, "from": 1990}`),
		jsonCall("years", `{"to": 1}`), "England",
	}
	inXML = []string{
		xmlCall("search", "query", "Bath"),
		xmlCall("search", "query", `Avon "é"`) + "\n" + xmlCall("years", "to", "2000", "from", "1990"),
		xmlCall("years", "to", "1"), "England",
	}
)

func TestANativeEpisodeHasTheTokensOfTransformersTemplate(t *testing.T) {
	var golden map[string][]int32
	if err := json.Unmarshal(must(os.ReadFile("testdata/native.json"))(t), &golden); err != nil {
		t.Fatal(err)
	}
	qwen25 := tokenizerIn(t, shareddata.QwenTokenizer(t, "Qwen2.5-7B-Instruct"))
	qwen3 := tokenizerIn(t, shareddata.QwenTokenizer(t, "Qwen3-4B"))
	qwen35 := filepath.Join(shareddata.Path(t, "qwen/Qwen3.5-0.8B"), "tokenizer_config.json")
	if err := readTemplate(&qwen35); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		tokenizer                   *tokenize.Tokenizer
		template, thinking, thought string
		replies                     []string
		// Where a template rewrites history, it has its own text in place of so many of the episode's.
		ours, theirs string
		times        int
	}{
		"qwen2.5":        {qwen25, "", "auto", "<think>Hm.</think>\n", inJSON, "", "", 0},
		"qwen3 on":       {qwen3, "", "on", "<think>\nHm.\n</think>\n\n", inJSON, "", "", 0},
		"qwen3 off":      {qwen3, "", "off", "", inJSON, "<think>\n\n</think>\n\n", "", 3},
		"qwen3.5 on":     {qwen3, qwen35, "on", "Hm.\n</think>\n\n", inXML, "", "", 0},
		"qwen3.5 off":    {qwen3, qwen35, "off", "", inXML, "", "", 0},
		"qwen3.5 untidy": {qwen3, qwen35, "on", "  Hm.  \n\n</think>\n\n", inXML, "  Hm.  \n\n", "Hm.\n", 4},
	} {
		t.Run(name, func(t *testing.T) {
			env := nativeEnv(t, c.tokenizer, recipe.Set("episode.template", c.template), recipe.Set("episode.thinking", c.thinking))
			var actions []string
			for _, reply := range c.replies {
				actions = append(actions, c.thought+reply+"<|im_end|>")
			}
			a := playNative(t, env, actions...)
			tokens := append(a.Last.Tokens(), must(c.tokenizer.Encode("\n"))(t)...) // which the template puts after the last reply
			got, want := spelt(env, tokens), spelt(env, golden[name])
			if strings.Replace(got, c.ours, c.theirs, c.times) != want || slices.Equal(tokens, golden[name]) != (c.times == 0) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
			if answer, _ := a.Answer(); answer != "England" || !slices.Equal(a.Queries(), []string{"Bath", `Avon "é"`}) {
				t.Errorf("the answer is %q, after the searches %q", answer, a.Queries())
			}

			// A demonstration with tags must teach the very tokens that such a model writes.
			move := func(action string) string { return `{"action": "<think>Hm.</think>\n` + action + `", "hits": ` }
			hits := string(must(json.Marshal(a.First.Hits))(t))
			shown := imitated(t, env, `{"question": "Où est Bath?", "turns": [`+
				move("<search>Bath</search>")+hits+"}, "+move("<answer>England</answer>")+"[]}]}")
			tidied := strings.Replace(spelt(env, append(a.First.Tokens(), a.Last.Action.Tokens...)), "  Hm.  \n\n", "Hm.\n", 2)
			if got := spelt(env, shown.Last.Tokens()); got != tidied {
				t.Errorf("the demonstration is %q\nwant %q", got, tidied)
			}
		})
	}
}

func imitated(t *testing.T, env *rollout.Env, demonstration string) rollout.Attempt {
	t.Helper()
	path := filepath.Join(t.TempDir(), "demonstration.jsonl")
	if err := os.WriteFile(path, []byte(demonstration+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	return must(env.ReadDemonstrations(t.Context(), path))(t)[0]
}
