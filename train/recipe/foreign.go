package recipe

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A translation says what to use here in place of another trainer's keys.
type translation struct {
	whose  string
	theirs string // keys, apart by white space. A * at the end of one stands for any ending
	ours   string // settings, flags or commands, joined by "and" or "or"; empty if there is no equivalent
	remark string // sentences in Markdown, on how the meaning differs or why there is no equivalent
}

// verlSections hold hundreds of keys, and none of ours. The table has only those that people commonly set.
var verlSections = []string{
	"data", "actor_rollout_ref", "algorithm", "trainer", "reward_model", "reward_manager", "global_profiler", "ray_kwargs", "ray_init",
}

// refuseForeign returns nil unless a key, which may have Hydra's + or ++ before it, is another trainer's.
func refuseForeign(key string) error {
	key = strings.TrimLeft(key, "+")
	for _, t := range translations {
		if t.covers(key) {
			return t.refuse(key)
		}
	}
	if section, _, isNested := strings.Cut(key, "."); isNested && slices.Contains(verlSections, section) {
		return fmt.Errorf("%q is in one of verl's sections, and Forage has no such setting: docs/migrating.md lists the equivalents", key)
	}
	return nil
}

func (t translation) covers(key string) bool {
	return slices.ContainsFunc(strings.Fields(t.theirs), func(pattern string) bool {
		start, isOpen := strings.CutSuffix(pattern, "*")
		return key == pattern || isOpen && strings.HasPrefix(key, start)
	})
}

func (t translation) refuse(key string) error {
	advice := "use " + t.ours
	if t.ours == "" {
		advice = "remove it, since Forage has no equivalent"
	}
	if t.remark != "" {
		advice += ". " + strings.TrimSuffix(withoutMarkdown(t.remark), ".")
	}
	return fmt.Errorf("%q is %s's setting: %s", key, t.whose, advice)
}

var markdownLink = regexp.MustCompile(`\[([^]]*)\]\(([^)]*)\)`)

func withoutMarkdown(text string) string {
	return strings.ReplaceAll(markdownLink.ReplaceAllString(text, "$1 (docs/$2)"), "`", "")
}
