package template_test

import (
	"fmt"
	"testing"

	"github.com/forage/forage/internal/template"
)

func TestFill(t *testing.T) {
	for text, want := range map[string]string{
		"{a} and {a}":       "{b} $1 and {b} $1",
		"{b}{a}":            "{a} %s{b} $1",
		`{"json": {b}} {c}`: `{"json": {a} %s} {c}`,
	} {
		if got := template.Fill(text, "a", "{b} $1", "b", "{a} %s"); got != want {
			t.Errorf("Fill(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for text, want := range map[string]string{
		"{text}":                   "<nil>",
		`{title} {"json": {text}}`: "<nil>",
		"{title} text":             "must hold {text}",
		"{text} {source_url}":      "holds {source_url}, which is not one of its placeholders: use {text}, {title}",
	} {
		if got := fmt.Sprint(template.Check(text, "text", "title")); got != want {
			t.Errorf("Check(%q) = %s, want %s", text, got, want)
		}
	}
}
