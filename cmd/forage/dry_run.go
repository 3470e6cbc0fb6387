package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// dryRun does all that precedes the loading of weights, and shows what the run would do.
func dryRun(c *cli.Context, s *session, settings recipe.Settings) error {
	s.isDryRun = true
	audits, err := s.auditFiles(slices.Concat(settings.Data, settings.Eval.Data))
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range audits {
		text.WriteString("\n\n" + describeAudit(r, corpus{}, 0))
	}
	t := &training{session: s, settings: settings}
	if err = t.readInputs(); err == nil {
		err = t.checkSpace(cmp.Or(c.String("out"), "."), 0, 0)
	}
	if err != nil {
		note("%s", printable(strings.TrimSpace(text.String())))
		return err
	}
	tokens, err := t.firstPrompt()
	if err != nil {
		return err
	}
	spell := func(tokens ...int32) (text string) {
		for _, token := range tokens {
			text += string(t.checkpoint.Tokenizer.Spelling(token))
		}
		return text
	}
	var ends []string
	for _, token := range t.checkpoint.EndTokens {
		ends = append(ends, spell(token))
	}
	planned := plannedRun{settings: t.settings, plan: t.plan, policy: t.checkpoint.Architecture, helper: t.helperArchitecture()}
	plan, planText, err := s.describeWithEstimate(planned, assumedSteps(t.settings, t.plan))
	if err != nil {
		return err
	}
	return report(c, map[string]any{
		"prompt": spell(tokens...), "prompt_tokens": tokens, "stops": t.env.Stops(), "end_tokens": t.checkpoint.EndTokens, "plan": plan, "data": append([]*audit.Report{}, audits...),
	}, "The first prompt, of %d tokens:\n────────\n%s\n────────\nAn action stops at %s, or at the end tokens %v: %q\n\n%s%s",
		len(tokens), spell(tokens...), strings.Join(t.env.Stops(), " or "), t.checkpoint.EndTokens, ends, planText, &text)
}

// firstPrompt is that of the first question or, where there are none, of a proposer that is shown the first document.
func (t *training) firstPrompt() (_ []int32, err error) {
	env, task := new(*t.env), new(rollout.Task)
	if library, isLibrary := env.Searcher.(search.Library); len(t.tasks) > 0 {
		task = t.tasks[0]
	} else if isLibrary {
		document, reading := library.Document(0)
		env.ProposerPrompt = t.settings.SelfPlay.Prompt
		if env, task, err = env.Proposing(document); cmp.Or(reading, err) != nil {
			return nil, cmp.Or(reading, err)
		}
	}
	root, err := env.Root(t.ctx, task, 0)
	if err != nil {
		return nil, err
	}
	return root.Observation, nil
}
