// Package template fills the {placeholders} of prompts. What is filled in stays text:
// a placeholder inside a question or passage is not filled again.
package template

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var placeholder = regexp.MustCompile(`\{([a-z_]+)\}`)

// Fill takes names and values in turn.
func Fill(text string, namesAndValues ...string) string {
	pairs := slices.Clone(namesAndValues)
	for i := 0; i < len(pairs); i += 2 {
		pairs[i] = "{" + pairs[i] + "}"
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Has reports whether text holds the placeholder.
func Has(text, name string) bool { return strings.Contains(text, "{"+name+"}") }

// Check makes sure that text holds the required placeholder, and no unknown one.
func Check(text, required string, optional ...string) error {
	known := append([]string{required}, optional...)
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(known, match[1]) {
			return fmt.Errorf("holds %s, which is not one of its placeholders: use {%s}", match[0], strings.Join(known, "}, {"))
		}
	}
	if !Has(text, required) {
		return fmt.Errorf("must hold {%s}", required)
	}
	return nil
}
