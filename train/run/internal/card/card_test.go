package card

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/train/rollout"
)

func TestAUsersTextStandsOnlyInCode(t *testing.T) {
	const markup = "![MARK](x) `\n\n# MARK\r<img src=MARK>\r\n```\n*MARK*"
	dir := t.TempDir()
	c := Card{Base: markup, Recipe: markup, Protocol: rollout.Protocol{System: markup, Prompt: markup, Reminder: markup}}
	if err := c.Write(dir); err != nil {
		t.Fatal(err)
	}
	text := golden.Read(t, filepath.Join(dir, "README.md"))
	if !strings.Contains(text, "The system message:\n\n    ![MARK]") {
		t.Errorf("the system message is not shown:\n%s", text)
	}
	// These are CommonMark's line endings, indented blocks, fenced blocks and spans.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for _, code := range []string{"\n\n(    .*\n)+", "(?ms)^```.*?^```$", "`[^`\n]*`"} {
		text = regexp.MustCompile(code).ReplaceAllString(text, "\n")
	}
	if strings.Contains(text, "MARK") {
		t.Errorf("outside its code, the card has:\n%s", text)
	}
}

func TestTheCardSaysWhatElseTheModelWasTrainedWith(t *testing.T) {
	dir := t.TempDir()
	mentions := func(c Card) (count int) {
		if err := c.Write(dir); err != nil {
			t.Fatal(err)
		}
		prose, _, _ := strings.Cut(golden.Read(t, filepath.Join(dir, "README.md")), "```python")
		const override = `--port 8000 --hf-overrides "$(cat THIS_FOLDER/yarn.json)"` + "\n"
		for _, mention := range []string{
			"`enable_thinking` switched off:", "\n5. When the context runs short", override, "the prompts in the rows of its data",
		} {
			count += strings.Count(prose, mention)
		}
		return count
	}
	plain := mentions(Card{IsAdapter: true})
	if err := os.WriteFile(filepath.Join(dir, "yarn.json"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	all := mentions(Card{IsAdapter: true, Protocol: rollout.Protocol{Thinking: "off", OnFullContext: rollout.Forget, PromptFromData: true}})
	if plain != 0 || all != 4 {
		t.Errorf("a plain card has %d of the four mentions, and the other %d", plain, all)
	}
}
