package recipe_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
)

const (
	sa, sb, sc = "<search>a</search>", "<search>b</search>", "<search>c</search>"
	opens      = "<open>a</open>"
	right      = "<answer>R</answer>"
	wrong      = "<answer>W</answer>"
)

func proposes(chain, question string) string {
	return "<chain>" + chain + "</chain><question>" + question + "</question>" + right
}

func selfPlay() lm.Sampler {
	round := lm.Seed(1).Derive("seed", 1, 0)
	roots := []lm.Seed{round.Derive("propose")}
	for i := range 10 {
		roots = append(roots, round.Derive("solve", i))
	}
	return bySeed(func(context string) [][]string {
		switch strings.FieldsFunc(context, func(r rune) bool { return r == '<' || r == '?' })[0] {
		case "deep":
			return [][]string{
				{sa, "<search> A </search>", sb, sc, right}, // three distinct queries
				{sa, sb, sc, "<search>d</search>", right},
				{sa, opens, opens, wrong},
				{wrong},
				{sa},
			}
		case "shallow":
			return [][]string{{sa, right}, {sa, wrong}}
		case "easy":
			return [][]string{{sa, right}, {sa, right}, {sa, right}, {sa, right}, {sa, right}}
		case "hard":
			return nil
		}
		ask := func(chain, question string) []string { return []string{sa, sb, opens, proposes(chain, question)} }
		return [][]string{
			{sa, sb, proposes("1;2", "deep")},
			ask("1", "deep"), ask("false;2", "deep"), ask("1;2", "known"), ask("1;2", "hard"), ask("1;2", "easy"), ask("1;2", "shallow"),
			{sa, sb, opens, opens, opens, opens, opens, proposes("1;2", "deep")},
			ask("odd;2", "deep"),
		}
	}, roots...)
}

func verifier(prompt string) string {
	if strings.HasPrefix(prompt, "guess") {
		return map[bool]string{true: "R", false: "W"}[strings.Contains(prompt, "known")]
	}
	return scoring(map[string]string{"task 1; 2": "1", "task false; 2": "-1", "answer R R": "1", "answer W R": "0"})(prompt)
}

var (
	oneBook = scripted.Shelf{{ID: "1", Title: "a", Text: "x"}}
	playing = []string{"recipe=searchmaster", "samples=5", "selfplay.proposers=9", "episode.turns=7", "episode.reminder=."}
)

func TestSearchMastersTranscript(t *testing.T) {
	r := rehearse(t, selfPlay(), oneBook, verifier, nil, playing...)
	// The best task earns 0.2 + 0.8 × 3/10, and is the best though its proposer then pays for 2.5 opens a search.
	// The proposers' rewards have mean 0.04 and deviation 0.24472; the solvers', 0.25 and 0.70711.
	const start = "propose a. x[" + sa + "](x)[" + sb + "]()["
	const opened = start + opens + "](x)["
	r.expect(t, `
0 proposer: base -0.5, over_opening 0; A -2.2066; `+start+proposes("1;2", "deep")+`]
0 proposer: base 0, over_opening 0; A -0.1635; `+opened+proposes("1", "deep")+`]
0 proposer: base 0.1, over_opening 0; A 0.2452; `+opened+proposes("false;2", "deep")+`]
0 proposer: base 0.1, over_opening 0; A 0.2452; `+opened+proposes("1;2", "known")+`]
0 proposer: base 0.2, over_opening 0; A 0.6538; `+opened+proposes("1;2", "hard")+`]
0 proposer: base 0.2, over_opening 0; A 0.6538; `+opened+proposes("1;2", "easy")+`]
0 proposer: base 0.28, over_opening 0; A 0.9807; `+opened+proposes("1;2", "shallow")+`]
0 proposer: base 0.44, over_opening -0.5; A -0.4086; `+opened+strings.Repeat(opens+"](x)[", 4)+proposes("1;2", "deep")+`]
0 proposer: untrained
1 : base 1, over_opening 0; A 1.0607; deep[`+sa+`](x)[<search> A </search>]()[`+sb+`]()[`+sc+`]()[`+right+`]
1 : base 1, over_opening 0; A 1.0607; deep[`+sa+`](x)[`+sb+`]()[`+sc+`]()[<search>d</search>]()[`+right+`]
1 : base 0, over_opening -0.25; A -0.7071; deep[`+sa+`](x)[`+opens+`](x)[`+opens+`](x)[`+wrong+`]
1 : base -0.5, over_opening 0; A -1.0607; deep[`+wrong+`]
1 : base 0, over_opening 0; A -0.3536; deep[`+sa+`](x)[?]`+strings.Repeat(".[?]", 6)+`
`)
	m := r.steps[0].Metrics
	for fate, want := range map[string]float64{
		"too_few_calls": 1, "ill_formed": 1, "invalid": 1, "known_without_search": 1, "no_verdict": 1,
		"solved_by_none": 1, "solved_by_all": 1, "solved_by_some": 2, "depth": 5.0 / 3,
	} {
		if m["tasks/"+fate] != want {
			t.Errorf("tasks/%s is %v, want %v", fate, m["tasks/"+fate], want)
		}
	}
	tasks, _ := json.Marshal(r.steps[0].Tasks)
	const want = `[{"id":"step-1-1","question":"deep","answer":"R","answer_aliases":[],"paragraphs":null,` +
		`"model_labelled":true,"step":1,"seed_id":"1","chain":["1","2"],"solved":2,"depth":3}]`
	if string(tasks) != want {
		t.Errorf("accepted %s", tasks)
	}
}

func TestAStepThatKeepsNoSeedSaysWhyAndGivesUp(t *testing.T) {
	sets := append(playing, "steps=9", "questions=2", "selfplay.seeds_per_task=3")
	r := rehearse(t, scripted.Says(right), oneBook, verifier, nil, sets...)
	expectError(t, r.err, "step 4: the last 3 steps kept no seed")
	step := r.steps[0]
	if !strings.HasSuffix(step.Note, "the tasks of 6 seeds were: 54 too_few_calls") || len(step.Dropped) != 6 || len(r.updates) > 0 {
		t.Errorf("%d updates, and the note %q", len(r.updates), step.Note)
	}
	r = rehearse(t, scripted.Says(right), oneBook, verifier, nil, append(playing, "selfplay.gate=false")...)
	if len(r.updates) != 1 || len(r.steps[0].Groups) != 1 {
		t.Errorf("with no gate there were %d updates", len(r.updates))
	}
	expectError(t, rehearse(t, nil, oneBook, nil, nil, "recipe=searchmaster", "episode.tools=search").err, "selfplay.min_opens")
	expectError(t, rehearse(t, nil, oneBook, nil, nil, "recipe=searchmaster", "episode.prompt_from_data=true").err, "have no rows")
	expectError(t, rehearse(t, nil, oneBook, nil, nil, "recipe=searchmaster", "reward.f1=1").err, "under selfplay")
}
