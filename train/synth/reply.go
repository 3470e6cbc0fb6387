package synth

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/forage/forage/model/lm"
)

// linesOf returns the lines that hold text, but for one that was cut off.
func linesOf(r lm.Reply) (lines []string, err error) {
	text := r.Text
	if r.CutOff {
		text = text[:strings.LastIndex(text, "\n")+1]
	}
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" {
			lines = append(lines, trimmed)
		}
	}
	if lines == nil {
		return nil, errors.New("it has no whole line")
	}
	return lines, nil
}

// fields reads the first line that starts with each label and a colon.
func fields(labels ...string) func(lm.Reply) ([]string, error) {
	return func(r lm.Reply) (values []string, err error) {
		lines, err := linesOf(r)
		if err != nil {
			return nil, err
		}
		for _, label := range labels {
			pattern := regexp.MustCompile(`(?im)^\**` + label + `\**:\**[ \t]*([^*\s].*)$`)
			found := pattern.FindStringSubmatch(strings.Join(lines, "\n"))
			if found == nil {
				return nil, fmt.Errorf("no line starts with %q and goes on", label+":")
			}
			values = append(values, found[1])
		}
		return values, nil
	}
}

var listItem = regexp.MustCompile(`^(?:[-*•]|\d+[.)])\s+"?(.*?[^"])"?$`)

// items reads a list, and nothing around it.
func items(r lm.Reply) (list []string, err error) {
	lines, err := linesOf(r)
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		if found := listItem.FindStringSubmatch(line); found != nil {
			list = append(list, found[1])
		}
	}
	if list == nil {
		return nil, errors.New(`no line starts with "- "`)
	}
	return list, nil
}
