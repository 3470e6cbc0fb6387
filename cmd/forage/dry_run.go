package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

const dryRunText = `The first prompt, of %d tokens:
────────
%s
────────
An action stops %sat an end token, whose ids are %v: %q

%s%s`

// dryRun shows what a run would do, and what is wrong with its data even if it could not start.
func dryRun(c *cli.Context, m *local.Machine, settings recipe.Settings) error {
	changed := showSettings(m, settings)
	questionFiles := settings.Eval.Data
	if !settings.Needs().Demonstrations {
		questionFiles = slices.Concat(settings.Data, settings.Eval.Data)
	}
	audits, err := m.Audit(c.Context, settings, questionFiles...)
	if err != nil {
		return err
	}
	var problems string
	for _, r := range audits {
		problems += "\n\n" + describeAudit(r, local.Corpus{}, 0)
	}
	// The reports hold every question, which the dry run is about to read again.
	data, err := json.Marshal(append([]*audit.Report{}, audits...))
	if err != nil {
		return err
	}
	d, err := m.DryRun(c.Context, cmp.Or(c.String("out"), "."), settings)
	if err != nil {
		note("%s", display.Printable(strings.TrimSpace(problems)))
		return err
	}
	plan, planText := describeEstimated(d.Plan, d.Estimate)
	value := map[string]any{
		"prompt": d.Prompt, "prompt_tokens": d.PromptTokens, "stops": d.Stops, "end_tokens": d.EndTokens,
		"plan": plan, "data": json.RawMessage(data), "changed_settings": changed,
	}
	var stops string
	if len(d.Stops) > 0 {
		stops = "at " + strings.Join(d.Stops, " or ") + ", or "
	}
	return report(c, value, dryRunText, len(d.PromptTokens), d.Prompt, stops, d.EndTokens, d.EndSpellings, planText, problems)
}

// showSettings prints those that differ from the method's defaults, as a run does, and returns them for JSON.
func showSettings(m *local.Machine, settings recipe.Settings) []map[string]string {
	defaults, _ := m.Settings(recipe.Set("recipe", settings.Recipe)) // of a method that is known
	changes := settings.Changes(defaults)
	run.Print(stderr).Settings(settings.Recipe, changes)
	changed := make([]map[string]string, len(changes))
	for i, change := range changes {
		changed[i] = map[string]string{"key": change.Key, "value": change.To, "default": change.From}
	}
	return changed
}
