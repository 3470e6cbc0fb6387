package chat

import (
	"regexp"
	"strings"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
)

// roleLine takes in the line breaks on both sides.
var roleLine = regexp.MustCompile(`(?m)(?:\r?\n)?^--- (system|user|assistant)[ \t\r]*$\n?`)

// Messages fills a prompt template, which is one user message unless lines that hold only "--- system",
// "--- user" or "--- assistant" start further ones. What is filled in can never start a message.
func Messages(prompt string, namesAndValues ...string) (messages []lm.Message) {
	lines := roleLine.FindAllStringSubmatch(prompt, -1)
	for i, text := range roleLine.Split(prompt, -1) {
		role := "user"
		if i > 0 {
			role = lines[i-1][1]
		} else if len(lines) > 0 && strings.TrimSpace(text) == "" {
			continue
		}
		messages = append(messages, lm.Message{Role: role, Content: template.Fill(text, namesAndValues...)})
	}
	return messages
}
