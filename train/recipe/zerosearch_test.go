package recipe_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// echoing is a simulator whose first document is its prompt.
func echoing(prompt string) string {
	if strings.Contains(prompt, "crash") {
		return scripted.Fail
	}
	return "Here:\n\nDoc 1: " + prompt + "\n\nDoc 2: .\nDoc 3: too many"
}

func TestZeroSearchsTranscript(t *testing.T) {
	sampler := bySeed(func(string) [][]string {
		return [][]string{
			{"<search>a</search>", "<answer>New York</answer>"},
			{"<search>a</search>", "<search>b</search>", "<answer>new york new city</answer>"},
			{"<search>crash</search>"},
			{"<answer>Rome</answer>"},
		}
	}, lm.Seed(1).Derive("play", 1, 0))
	tasks := []*rollout.Task{scripted.Task("Q", "New York", "NYC")}
	sets := []string{"recipe=zerosearch", "samples=4", "episode.top=2", "simulator.noise.end=0"}
	r := rehearse(t, sampler, nil, echoing, tasks, sets...)
	const start = "Q[<search>a</search>](useful a New York.)"
	r.expect(t, `
0 : f1 1; A 1.0000; `+start+`[<answer>New York</answer>]
0 : f1 0.6667; A 0.6667; `+start+`[<search>b</search>](useful b New York.)[<answer>new york new city</answer>]
0 : untrained
0 : f1 0; A 0.0000; Q[<answer>Rome</answer>]
`)
	a := r.steps[0].Groups[0][2]
	m := r.steps[0].Metrics
	if a.Last.End != rollout.SearchFailed || math.Abs(m["reward"]-5.0/9) > 1e-9 || r.updates[0].Objective.KL != 0.001 {
		t.Errorf("the failed search ended as %s, with %v", a.Last.End, m)
	}
	// The mean is 5/9, and the deviation 0.50918.
	sets = append(sets, "simulator.noise.end=1", "credit.estimator=grpo", "loss.mask_observations=false")
	rehearse(t, sampler, nil, echoing, tasks, sets...).expect(t, `
0 : f1 1; A 0.8729; Q[<search>a</search>(noisy a.)<answer>New York</answer>]
0 : f1 0.6667; A 0.2182; Q[<search>a</search>(noisy a.)<search>b</search>(noisy b.)<answer>new york new city</answer>]
0 : untrained
0 : f1 0; A -1.0911; Q[<answer>Rome</answer>]
`)
}

func TestEachQueryDrawsItsNoiseAndGetsItsOwnRowsAnswer(t *testing.T) {
	tasks := []*rollout.Task{scripted.Task("a", "A"), scripted.Task("b", "B"), scripted.Task("c", "C")}
	// The first question's episodes never search, which is what put ZeroSearch's rows out of line.
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string {
		if c.Context[0] == 'a' || strings.Count(c.Context, "(") == 2 {
			return "<answer>?</answer>"
		}
		return "<search>q</search>"
	}}
	r := rehearse(t, sampler, nil, echoing, tasks, "recipe=zerosearch", "steps=5", "simulator.noise.steps=4", "questions=3", "samples=100")
	for i, want := range []float64{0.069036, 0.166667, 0.304738, 0.5, 0.5} {
		noisy, mixed := 0.0, 0
		for _, a := range slices.Concat(r.steps[i].Groups...) {
			turns := a.Turns()
			for _, turn := range turns[:len(turns)-1] {
				if text := turn.Hits[0].Text; text == "noisy q" {
					noisy += 1.0 / 400
				} else if text != "useful q "+a.Task.Answers[0] {
					t.Fatalf("%s was shown %q", a.Task.Text, text)
				}
			}
			if len(turns) == 3 && turns[0].Hits[0].Text != turns[1].Hits[0].Text {
				mixed++
			}
		}
		if math.Abs(r.steps[i].Metrics["noise"]-want) > 1e-6 || math.Abs(noisy-want) > 3*math.Sqrt(want*(1-want)/400) || mixed == 0 {
			t.Errorf("step %d: noise %v, drawn %v, in %d mixed episodes", i+1, r.steps[i].Metrics["noise"], noisy, mixed)
		}
	}
	linear := mustLoad(t, "", "simulator.noise.base=1", "simulator.noise.start=0.1").Simulator.Curriculum
	if got := linear.At(1, 4); math.Abs(got-0.2) > 1e-12 {
		t.Errorf("a base of 1 gives %v", got)
	}
}

func TestZeroSearchMakesAsManyUpdatesAsItsCode(t *testing.T) {
	const episodesAnUpdate = 256
	s := mustLoad(t, "recipe: zerosearch")
	if want := (s.Questions*s.Samples + episodesAnUpdate - 1) / episodesAnUpdate; s.Optimizer.MiniBatches != want {
		t.Errorf("it makes %d, want %d", s.Optimizer.MiniBatches, want)
	}
}
