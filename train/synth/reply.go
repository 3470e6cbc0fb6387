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
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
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
		for i := 0; err == nil && i < len(labels); i++ {
			pattern := regexp.MustCompile(`(?im)^\**` + labels[i] + `\**:\**[ \t]*([^*\s].*)$`)
			if found := pattern.FindStringSubmatch(strings.Join(lines, "\n")); found != nil {
				values = append(values, found[1])
			} else {
				err = fmt.Errorf("no line starts with %q and goes on", labels[i]+":")
			}
		}
		return values, err
	}
}

var listItem = regexp.MustCompile(`^(?:[-*•]|\d+[.)])\s+"?(.*?[^"])"?$`)

// items reads a list, and nothing around it.
func items(r lm.Reply) (list []string, err error) {
	lines, err := linesOf(r)
	for _, line := range lines {
		if found := listItem.FindStringSubmatch(line); found != nil {
			list = append(list, found[1])
		}
	}
	if err == nil && list == nil {
		err = errors.New(`no line starts with "- "`)
	}
	return list, err
}
