package local

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// withTemplateOf returns a tokenizer of bytes that has a real model's chat template.
func withTemplateOf(t *testing.T, model string) *tokenize.Tokenizer {
	dir := t.TempDir()
	var config struct {
		Template string `json:"chat_template"`
	}
	text := golden.Read(t, shareddata.Path(t, "qwen/"+model+"/tokenizer_config.json"))
	err := errors.Join(json.Unmarshal([]byte(text), &config), os.CopyFS(dir, os.DirFS("../../../model/testdata/qwen3")))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(config.Template), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	tokenizer, err := tokenize.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tokenizer.Close)
	return tokenizer
}

func TestThinkingReachesTheChatTemplate(t *testing.T) {
	const plain, opened, skipped = "assistant\n", "assistant\n<think>\n", "assistant\n<think>\n\n</think>\n\n"
	for model, endings := range map[string]map[string]string{
		"Qwen3.5-0.8B":        {"auto": skipped, "on": opened, "off": skipped},
		"Qwen3-4B":            {"auto": plain, "on": plain, "off": skipped},
		"Qwen2.5-7B-Instruct": {"off": plain},
	} {
		tokenizer := withTemplateOf(t, model)
		for thinking, want := range endings {
			var log strings.Builder
			m := &Machine{options: Options{Log: &log}}
			settings, err := recipe.Load(false, recipe.Set("episode.thinking", thinking))
			if err != nil {
				t.Fatal(err)
			}
			p, err := m.newPrompter(settings, tokenizer, 2048)
			if err != nil {
				t.Fatal(err)
			}
			root, err := p.env(nil, nil).Root(t.Context(), &rollout.Task{}, 0)
			if err != nil || !strings.HasSuffix(tokenizer.Decode(root.Observation), want) {
				t.Errorf("%s, episode.thinking=%s: got %+v and %v", model, thinking, root, err)
			}
			prompt, err := thinker{tokenizer, thinking}.Prompt([]lm.Message{{Role: "user", Content: "Hi"}})
			if err != nil || !strings.HasSuffix(tokenizer.Decode(prompt), want) {
				t.Errorf("%s, chat.thinking=%s: got %q and %v", model, thinking, tokenizer.Decode(prompt), err)
			}
			if isWarned := strings.Contains(log.String(), "changes nothing"); isWarned != (len(endings) == 1) {
				t.Errorf("%s, %s: the log has %q", model, thinking, &log)
			}
		}
	}
}

func TestAServerIsToldWhetherToThink(t *testing.T) {
	for settings, want := range map[chat.Settings]string{
		{Thinking: "auto"}: `null`,
		{Thinking: "on"}:   `{"chat_template_kwargs":{"enable_thinking":true}}`,
		{Thinking: "off", Extra: `{"chat_template_kwargs":{"b":2}}`}: `{"chat_template_kwargs":{"b":2,"enable_thinking":false}}`,
	} {
		if got, err := json.Marshal(extraFields(settings)); string(got) != want || err != nil {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}
