// Package card writes an exported model's card, with a search loop that needs no Forage.
package card

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/forage/forage/train/rollout"
)

var (
	//go:embed card.md
	page string
	//go:embed search_loop.py
	loop string
	//go:embed tool_loop.py
	toolLoop string
)

// A Card describes a trained model.
type Card struct {
	Base, Recipe           string
	Steps                  int
	IsAdapter, IsBaseOnHub bool
	Protocol               rollout.Protocol
	Stops                  []string
	OtherTools             string
	// Under the native protocol, these are vLLM's parser for the model's calls, and the tools that it was shown.
	ToolParser string
	Tools      []any
}

// literal is read alike as JSON, YAML and Python, and cannot close a block of Markdown.
func literal(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	_ = encoder.Encode(value) // of strings and numbers
	return strings.ReplaceAll(strings.TrimSpace(text.String()), "`", `\u0060`)
}

var lineEnding = regexp.MustCompile(`\r\n?|\n`)

// block makes a Markdown code block of any text.
func block(text string) string { return "    " + lineEnding.ReplaceAllString(text, "\n    ") }

// code makes a Markdown code span of any text.
func code(text string) string { return "`" + strings.Trim(literal(text), `"`) + "`" }

// script returns the search loop, with the protocol's wording and limits.
func (c Card) script() string {
	p := c.Protocol
	if c.ToolParser != "" {
		tools, _ := json.Marshal(c.Tools) // which goes as text, since Python cannot read JSON's true, false and null
		return strings.Replace(toolLoop, "Any] = {}", "Any] = "+literal(map[string]any{
			"system": p.System, "prompt": p.Prompt, "passage": p.Passage, "tool_error": p.ToolError, "thinking": p.Thinking,
			"turns": p.Turns, "top": p.Top, "turn_tokens": p.TurnTokens, "tools": string(tools),
		}), 1)
	}
	cutAtLimit := 0 // since Python cannot read JSON's false
	if p.CutAtLimit {
		cutAtLimit = 1
	}
	return strings.Replace(loop, "Any] = {}", "Any] = "+literal(map[string]any{
		"system": p.System, "prompt": p.Prompt, "observation": p.Observation, "passage": p.Passage,
		"reminder": p.Reminder, "forced_answer": p.ForcedAnswer, "forgotten": p.Forgotten, "thinking": p.Thinking,
		"turns": p.Turns, "top": p.Top, "turn_tokens": p.TurnTokens,
		"observation_tokens": p.ObservationTokens, "answer_tokens": p.AnswerTokens,
		"context": p.Context, "on_full_context": p.OnFullContext, "snippet_bytes": p.SnippetBytes, "cut_at_limit": cutAtLimit,
	}), 1)
}

// Write adds README.md and search_loop.py to the folder of an export.
func (c Card) Write(dir string) error {
	script := c.script()
	functions := template.FuncMap{"json": literal, "indent": block, "code": code}
	_, noYaRN := os.Stat(filepath.Join(dir, "yarn.json"))
	var text bytes.Buffer
	err := template.Must(template.New("").Funcs(functions).Parse(page)).Execute(&text, struct {
		Card
		Until, Loop string
		HasYaRNFile bool
	}{c, fmt.Sprintf("`%s`", strings.Join(c.Stops, "` or `")), script, noYaRN == nil})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "README.md"), text.Bytes(), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "search_loop.py"), []byte(script), 0o644)
}
