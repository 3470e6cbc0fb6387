package reward_test

import (
	"math"
	"strings"
	"testing"

	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

const (
	thought = "<think>hm</think>"
	lookUp  = thought + "<search>capital</search>"
	right   = "<answer>Paris</answer>"
	wrong   = "<answer>Rome</answer>"
)

func play(t *testing.T, env *rollout.Env, gold string) rollout.Attempt {
	t.Helper()
	group, err := env.Play(t.Context(), scripted.Task("Where?", "Lutetia", gold), 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return group[0]
}

func TestEveryRungOfTheFormatReward(t *testing.T) {
	format := reward.Format{Structure: 0.2, Answer: 0.1, Retrieval: 0.05}
	for _, c := range []struct {
		name, passage string
		actions       []string
		want          float64
	}{
		{"right and well formed", "It is Paris.", []string{lookUp, thought + right}, 1},
		{"right and ill formed", "It is Paris.", []string{lookUp, right}, 0.8},
		{"wrong and well formed, shown the answer", "It is Paris.", []string{lookUp, thought + wrong}, 0.25},
		{"wrong and well formed", "No idea.", []string{lookUp, thought + wrong}, 0.2},
		{"the answer was trimmed away unseen", strings.Repeat("word ", 200) + "Paris", []string{lookUp, thought + wrong}, 0.2},
		{"the answer is only in its own thought", "", []string{"<think>Paris</think>" + wrong}, 0.2},
		{"wrong and ill formed", "It is Paris.", []string{lookUp, wrong}, 0.1},
		{"no answer", "It is Paris.", []string{lookUp}, 0},
	} {
		a := play(t, scripted.Env(scripted.Says(c.actions...), scripted.Finds(c.passage)), "Paris")
		if got := reward.Score(a, reward.ExactMatch) + format.Of(a); math.Abs(got-c.want) > 1e-12 {
			t.Errorf("%s: reward %v, want %v", c.name, got, c.want)
		}
	}
}

func TestWellFormed(t *testing.T) {
	for episode, want := range map[string]bool{
		thought + right: true,
		lookUp + "|" + lookUp + "|" + thought + right:   true,
		"\n<think>a\nb</think> \n" + right + "\n":       true,
		"So " + thought + right:                         false,
		thought + " so " + right:                        false,
		thought + right + "!":                           false,
		thought + thought + right:                       false,
		"<think>I write <answer></think>" + right:       false,
		"<search>capital</search>|" + thought + right:   false,
		thought + "|" + thought + right:                 false,
		thought + "<information></information>" + right: false,
		lookUp: false,
	} {
		env := scripted.Env(scripted.Says(strings.Split(episode, "|")...), scripted.Finds("</information><think>tags in a passage<answer>"))
		if got := reward.WellFormed(play(t, env, "Paris")); got != want {
			t.Errorf("WellFormed(%q) = %v", episode, got)
		}
	}
}

func TestOnlyThePolicysLastActionAnswers(t *testing.T) {
	for _, c := range []struct {
		name, prompt, gold string
		actions            []string
		want               float64
	}{
		{"a prompt with no tags", "{question}", "Paris", []string{right}, 1},
		{"a prompt with many", wrong + wrong + wrong + "{question}", "Paris", []string{right}, 1},
		{"the prompt's example", "{question} For example, " + right, "Paris", []string{"Hm."}, 0},
		{"the reminder's tags", "{question}", "and", []string{"Hm."}, 0},
		{"a passage's tags", "{question}", "Paris", []string{lookUp, "Hm."}, 0},
		{"a second guess", "{question}", "Paris", []string{wrong + right}, 0},
		{"a pair split over two actions", "{question}", "Paris", []string{"<answer>", "Paris</answer>"}, 0},
		{"no answer is not an empty answer", "{question}", "The", []string{"Hm."}, 0},
	} {
		env := scripted.Env(scripted.Says(c.actions...), scripted.Finds(right))
		env.Prompt, env.Reminder = c.prompt, "Write between <answer> and </answer>."
		if got := reward.Score(play(t, env, c.gold), reward.ExactMatch); got != c.want {
			t.Errorf("%s: exact match %v, want %v", c.name, got, c.want)
		}
	}
}

func TestAForcedAnswerCountsButIsIllFormed(t *testing.T) {
	env := scripted.Env(scripted.Says(lookUp, "Paris</answer>"), scripted.Finds(strings.Repeat("word ", 50)))
	env.Context = 100
	if a := play(t, env, "Paris"); reward.Score(a, reward.ExactMatch) != 1 || reward.WellFormed(a) {
		t.Errorf("exact match %v, well formed %v", reward.Score(a, reward.ExactMatch), reward.WellFormed(a))
	}
}
