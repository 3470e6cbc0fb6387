package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/recipe"
)

// resumable lists the settings and sections that may change within a run. A server may move, or need more
// patience. Inputs may move too, since their hashes are compared.
var resumable = []string{
	"steps", "token_budget", "engine", "sampler", "save", "guard", "hooks", "model", "data", "index", "eval.data", "eval.index", "eval.every", "reward.url",
	"chat.url", "chat.key_variable", "chat.timeout", "chat.retries", "chat.concurrency",
	"chat.devices", "chat.context", "chat.cache", "chat.corrections", "chat.correction_prompt", "chat.max_failure_rate",
	"retriever.cached_queries", "retriever.timeout", "retriever.retries", "retriever.concurrency", "retriever.batch",
	"retriever.web.budget", "retriever.web.cache", "retriever.web.key_variable",
}

func mayChangeOnResuming(c recipe.Change) bool {
	section, _, _ := strings.Cut(c.Key, ".")
	return slices.Contains(resumable, section) || slices.Contains(resumable, c.Key) && (c.Key != "reward.url" || c.From != "" && c.To != "")
}

func mayChangeOnForking(c recipe.Change) bool {
	return c.Key != "recipe" && !strings.HasPrefix(c.Key, "lora.")
}

// formerly gives a key that an old run's config lacks the behaviour of that day, where today's default differs.
var formerly = []recipe.Override{recipe.Set("engine.kernels", "portable")}

// changedSettings applies changes to a run's config, and names each way in which the result may not differ from
// what the checkpoint was trained under. So it also sees a config that has been edited.
func (s *session) changedSettings(run *rundir.Run, from rundir.Checkpoint, changes []recipe.Override, mayChange func(recipe.Change) bool, rule string) (now recipe.Settings, err error) {
	load := func(path string, changes ...recipe.Override) (recipe.Settings, error) {
		stored, err := recipe.ReadConfig(path)
		if err != nil {
			return recipe.Settings{}, err
		}
		return s.settings(slices.Concat(formerly, stored, changes)...)
	}
	then, err := load(cmp.Or(from.SettingsPath(), run.ConfigPath()))
	if err == nil {
		now, err = load(run.ConfigPath(), changes...)
	}
	if err != nil {
		return now, err
	}
	var refused []string
	for _, c := range slices.DeleteFunc(now.Changes(then), mayChange) {
		refused = append(refused, fmt.Sprintf("%s was %.60q, and is now %.60q", c.Key, c.From, c.To))
	}
	if refused != nil {
		return now, usageError{fmt.Errorf("%s: %s", rule, strings.Join(refused, "; "))}
	}
	return now, nil
}
