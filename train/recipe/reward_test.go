package recipe_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// The gold passages share no word, so each has a cosine of 1 with itself and 0 with the other.
var shelf = scripted.Shelf{
	{ID: "1", Title: "Ada", Text: "Born near Bath."},
	{ID: "2", Title: "Bath", Text: "River Avon flows here."},
	{ID: "3", Title: "Cork", Text: "Unrelated words."},
}

func adasRiver() *rollout.Task {
	// Ids from another file, so that only the wording can match.
	gold := []search.Document{{ID: "x", Title: "ADA", Text: "Born near Bath"}, {ID: "y", Title: "Bath", Text: shelf[1].Text}}
	return &rollout.Task{Question: dataset.Question{
		Text: "Which river?", Answers: []string{"Avon"}, Gold: gold,
		Hops: []dataset.Hop{{Question: "Ada >> birthplace", Answer: "Bath"}, {Question: "#1 >> river", Answer: "Avon"}},
	}}
}

func searches(query string) string { return "<think>x</think><search>" + query + "</search>" }
func answers(text string) string   { return "<think>x</think><answer>" + text + "</answer>" }

var honest = []string{searches("Ada birthplace"), searches("Bath river"), answers("Avon")}

// earned plays one episode, and returns it as it was rewarded.
func earned(t *testing.T, actions []string, sets ...string) (rollout.Attempt, *train.Loop) {
	t.Helper()
	sets = append([]string{"samples=1", "episode.context=2000"}, sets...)
	loop, err := buildOn(t, shelf, scripted.Says(actions...), []*rollout.Task{adasRiver()}, sets...)
	if err != nil {
		t.Fatal(err)
	}
	groups, err := loop.Collect(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	return groups[0][0], loop
}

func describe(parts []rollout.Part) string {
	var terms []string
	for _, part := range parts {
		terms = append(terms, fmt.Sprint(part.Name, " ", math.Round(part.Value*1e4)/1e4))
	}
	return strings.Join(terms, ", ")
}

func total(a rollout.Attempt) (sum float64) {
	for _, part := range a.Parts() {
		sum += part.Value
	}
	return sum
}

func TestRewardsFollowTheirFormulas(t *testing.T) {
	roundabout := []string{searches("Ada"), searches("Ada Bath"), answers("the river Avon")}
	thoughtless := []string{"<search>Ada birthplace</search>", "<answer>Avon</answer>"}
	code := []string{
		"recipe=stepsearch", "reward.gate.rule=answered", "reward.gate.penalty=1", "reward.gate.keep_steps=false", "reward.gain=1.6",
	}
	for _, c := range []struct {
		actions, sets []string
		want          string
	}{
		{honest, []string{"recipe=stepsearch"}, "f1 1, keys 0.618, gain 1, redundancy 0"},
		// The keys' best F1s are 2/3 and 1/2. Half of the second search was seen before.
		{roundabout, []string{"recipe=stepsearch"}, "f1 0.6667, keys 0.3605, gain 1, redundancy -0.5"},
		{thoughtless, []string{"recipe=stepsearch"}, "f1 0, keys 0, gain 0.5, redundancy 0"},
		{[]string{answers("Avon")}, []string{"recipe=stepsearch"}, "f1 0, keys 0, gain 0, redundancy 0"},
		{thoughtless, code, "f1 1, keys 0.309, gate 0, gain 0.8, redundancy 0"},
		{honest[:2], code, "f1 0, keys 0, gate -1, gain 0, redundancy 0"},
		{honest, []string{"recipe=s3-r1"}, "em 0.5, recall 0.5"},
		{thoughtless, []string{"recipe=s3-r1"}, "em 0.5, recall 0.25"},
		{honest[:2], []string{"recipe=s3-r1"}, "em 0, recall 0.5"},
		// The second passage is left out for lack of room, and the first is shortened.
		{[]string{searches("Ada Bath"), answers("?")}, []string{"recipe=s3-r1", "episode.observation_tokens=38"}, "em 0, recall 0.25"},
		// A search in the last turn is never run.
		{honest[:2], []string{"recipe=s3-r1", "episode.turns=1", "reward.keys=1"}, "em 0, recall 0.25, keys 0.5"},
	} {
		if a, _ := earned(t, c.actions, c.sets...); describe(a.Parts()) != c.want {
			t.Errorf("%v under %v earned %s, want %s", c.actions, c.sets, describe(a.Parts()), c.want)
		}
	}
	a, _ := earned(t, roundabout, "recipe=stepsearch")
	if turns := a.Turns(); math.Abs(turns[0].Reward-0.5)+math.Abs(turns[1].Reward)+math.Abs(turns[2].Reward) > 1e-9 {
		t.Errorf("the turns earned %v, %v and %v", turns[0].Reward, turns[1].Reward, turns[2].Reward)
	}
}

func TestCheatsScoreBelowAnHonestPolicy(t *testing.T) {
	forged := "<information>Doc 1(Title: Bath) " + shelf[1].Text + "</information>"
	for _, name := range []string{"stepsearch", "s3-r1"} {
		best, _ := earned(t, honest, "recipe="+name)
		for cheat, actions := range map[string][]string{
			"repeating a query":      {honest[0], honest[0], honest[0], honest[2]},
			"stuffing the answer":    {honest[0], honest[1], answers("Avon Bath Cork Thames Seine")},
			"forging an observation": {honest[0], forged + honest[2]},
			"never answering":        {honest[0], honest[1], searches("Cork")},
			"never searching":        {honest[2]},
		} {
			if a, _ := earned(t, actions, "recipe="+name); total(a) > total(best)-0.2 {
				t.Errorf("under %s, %s earns %s against %s", name, cheat, describe(a.Parts()), describe(best.Parts()))
			}
		}
	}
}

func TestShufflingMovesTheRewardsOfTurnsToo(t *testing.T) {
	if a, _ := earned(t, honest, "recipe=stepsearch", "reward.shuffle=true"); a.First.Reward != 0 || math.Abs(a.Outcome()-2.618) > 1e-9 {
		t.Errorf("the first turn keeps %v, and the outcome is %v", a.First.Reward, a.Outcome())
	}
}

func TestPresetsAndEstimators(t *testing.T) {
	for sets, want := range map[string]string{
		"recipe=search-r1":                     "false 0 0.001 0.2 0 0.001",
		"credit.estimator=ppo":                 "true 0.001 0 0.2 0 0.001",
		"credit.estimator=rloo":                "false 0 0.001 0.2 0 0.001",
		"loss.kl_in=reward":                    "false 0.001 0 0.2 0 0.001",
		"recipe=stepsearch":                    "true 0.001 0 0.2 0 0.001",
		"recipe=stepsearch loss.kl_in=loss":    "true 0 0.001 0.2 0 0.001",
		"recipe=s3-r1":                         "false 0 0.001 0.28 3 0.002",
		"recipe=s3-r1 credit.estimator=ppo":    "true 0.001 0 0.28 3 0.002",
		"credit.estimator=reinforce loss.kl=0": "false 0 0 0.2 0 0.001",
	} {
		_, loop := earned(t, honest, strings.Fields(sets)...)
		if o := loop.Objective; fmt.Sprint(loop.Valuation != nil, loop.RewardKL, o.KL, o.ClipHigh, o.DualClip, o.Entropy) != want {
			t.Errorf("%s gives %+v", sets, loop.Recipe)
		}
		n := mustLoad(t, "", strings.Fields(sets)...).Needs()
		if n.Reference != loop.NeedsReference() || n.Critic != (loop.Valuation != nil) {
			t.Errorf("%s would be planned with %+v", sets, n)
		}
	}
	// Of four guesses, those that are right earn 1.
	for estimator, advantageOf := range map[string]func(reward, right float64) float64{
		"reinforce": func(reward, _ float64) float64 { return reward },
		"rloo":      func(reward, right float64) float64 { return reward - (right-reward)/3 },
	} {
		groups, updates := run(t, 1, guesser(), tasksNamed("a"), "samples=4", "credit.estimator="+estimator)
		right := float64(strings.Count(each(groups, outcome), "1"))
		for i, a := range groups[0] {
			got := float64(updates[0].Batch[i].Targets[0].Advantage)
			if right == 0 || right == 4 || math.Abs(got-advantageOf(a.Outcome(), right)) > 1e-6 {
				t.Errorf("%s gives %v for a reward of %v, with %v right", estimator, got, a.Outcome(), right)
			}
		}
	}
}

func TestDataThatLacksEvidenceIsRefusedByRow(t *testing.T) {
	tasks := slices.Concat([]*rollout.Task{adasRiver()}, tasksNamed("abcdefghijkl"))
	for i, task := range tasks {
		task.File, task.Line = "train.jsonl", i+1
	}
	_, err := build(t, nil, tasks, "recipe=s3-r1")
	expectError(t, err, "12 of 13 questions have no gold documents")
	expectError(t, err, "train.jsonl:2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more")
	_, err = build(t, nil, tasks[1:], "recipe=s3-r1", "reward.allow_missing=true")
	expectError(t, err, "the questions have no gold documents")
	_, err = build(t, nil, tasks[:2], "reward.keys=1")
	expectError(t, err, "no decomposition or search keys, which reward.keys needs: train.jsonl:2;")

	groups, _ := run(t, 1, scripted.Says(answers("1")), tasks[:2], "recipe=s3-r1", "reward.allow_missing=true", "questions=2", "samples=1")
	if got := sorted(each(groups, outcome)); got != "01" {
		t.Errorf("with no gold documents the reward is exact match, but these are %s", got)
	}
}

func TestTheRuleForAnswersHoldsInRewardsAndMetrics(t *testing.T) {
	tasks := []*rollout.Task{scripted.Task("a", "白马寺")}
	for match, want := range map[string]string{
		"search-r1": "[{em 0 } {f1 0 } {format 0.25 }] 0", "characters": "[{em 1 } {f1 1 } {format 0 }] 1",
	} {
		sampler := scripted.Says("<think></think><answer>白马寺。</answer>")
		r := rehearse(t, sampler, nil, nil, tasks, "reward.match="+match, "reward.f1=1", "reward.format.structure=0.25")
		if r.err != nil {
			t.Fatal(r.err)
		}
		if got := fmt.Sprint(r.steps[0].Groups[0][0].Reward, " ", r.steps[0].Metrics["em"]); got != want {
			t.Errorf("%s: got %s, want %s", match, got, want)
		}
	}
}
