package recipe_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// terse makes transcripts short, and each of the judge's prompts its aspect and its text.
const terse = `
steps: 1
questions: 1
optimizer.mini_batches: 1
episode: {context: 1000, prompt: "{question}", observation: "({passages})", passage: "{text}", reminder: "(?)"}
chat: {corrections: 0, max_failure_rate: 1}
judge:
  think_prompt: "think {text}"
  query_prompt: "query {text}"
  answer_prompt: "answer {text} {gold}"
  task_prompt: "task {text}"
  guess_prompt: "guess {question}"
simulator: {useful_prompt: "useful {query} {answer}", noisy_prompt: "noisy {query}"}
selfplay.prompt: "propose {document}"
`

// A rehearsal is a recipe, run against scripts.
type rehearsal struct {
	steps   []train.Step
	updates []scripted.Update
	err     error
}

func rehearse(
	t *testing.T, sampler lm.Sampler, searcher search.Searcher, helper scripted.Chat, tasks []*rollout.Task, sets ...string,
) (r rehearsal) {
	t.Helper()
	s := mustLoad(t, terse, sets...)
	client := chat.New(helper, "", s.Chat)
	env := &rollout.Env{Protocol: s.Episode, Sampler: sampler, Tokenizer: scripted.Tokenizer{}, Searcher: searcher, Temperature: 1}
	loop, err := s.Loop(t.Context(), env, tasks, &recipe.Helpers{Chat: client, Judge: judge.New(client, s.Judge)})
	if err != nil {
		return rehearsal{err: err}
	}
	learner := &scripted.Learner{}
	loop.Learner = learner
	r.err = loop.Run(t.Context(), 1, func(step train.Step) error {
		r.steps = append(r.steps, step)
		return nil
	})
	r.updates = learner.Updates
	return r
}

// expect compares the first step with a line for each attempt: its group, its reward, and if it
// was trained its advantage and its tokens, with the trained ones in brackets.
func (r rehearsal) expect(t *testing.T, want string) {
	t.Helper()
	if r.err != nil {
		t.Fatal(r.err)
	}
	got := "\n"
	batch := r.updates[0].Batch
	for i, group := range r.steps[0].Groups {
		for _, a := range group {
			got += fmt.Sprintf("%d %s: %s", i, a.Role, describe(a.Parts()))
			if a.Excluded || a.Role == rollout.Trunk {
				got += "untrained\n"
				continue
			}
			paths := 1
			for _, turn := range a.Turns() {
				if turn.EndLeftOut && turn != a.Last {
					paths++
				}
			}
			got += fmt.Sprintf("; A %.4f; %s\n", batch[0].Targets[0].Advantage, masked(t, joined(batch[:paths])))
			batch = batch[paths:]
		}
	}
	if got != want || len(batch) > 0 || len(r.updates) != 1 {
		t.Errorf("got%swant%s", got, want)
	}
}

// joined gives an episode's last path the targets of all its paths, but for the end tokens that close the others.
func joined(paths []lm.Sequence) lm.Sequence {
	last := paths[len(paths)-1]
	var targets []lm.Target
	for _, path := range paths[:len(paths)-1] {
		targets = append(targets, path.Targets[:len(path.Targets)-1]...)
	}
	return lm.Sequence{Tokens: last.Tokens, Targets: append(targets, last.Targets...)}
}

func masked(t *testing.T, s lm.Sequence) (text string) {
	for i, token := range s.Tokens[:s.Targets[len(s.Targets)-1].Position+1] {
		at := slices.IndexFunc(s.Targets, func(t lm.Target) bool { return t.Position == i })
		if at < 0 {
			text += scripted.Text([]int32{token})
			continue
		}
		text += "[" + scripted.Text([]int32{token}) + "]"
		if s.Targets[at].Advantage != s.Targets[0].Advantage {
			t.Error("the advantage changes within an attempt")
		}
	}
	return strings.ReplaceAll(text, "][", "")
}

// bySeed takes the actions that a plan lists for each episode. It knows an episode by the seeds of its turns.
func bySeed(plans func(prompt string) [][]string, roots ...lm.Seed) *scripted.Sampler {
	return &scripted.Sampler{Script: func(c scripted.Cue) string {
		for _, root := range roots {
			for i, plan := range plans(c.Context) {
				seed := root
				for _, action := range plan {
					seed = seed.Derive(i)
					if seed == c.Seed {
						return action
					}
				}
			}
		}
		return "?"
	}}
}

// scoring reads a score from a table of prompts. It fails on any other.
func scoring(scores map[string]string) scripted.Chat {
	return func(prompt string) string {
		if score, known := scores[strings.ReplaceAll(prompt, `"`, "")]; known {
			return "Because.<score>" + score + "</score>"
		}
		return scripted.Fail
	}
}

// inTurn gives each request's completions these actions, by the number of observations so far.
func inTurn(actions ...[]string) *scripted.Sampler {
	var mutex sync.Mutex
	given := map[string]int{}
	return &scripted.Sampler{Script: func(c scripted.Cue) string {
		mutex.Lock()
		defer mutex.Unlock()
		options := actions[strings.Count(c.Context, "(")]
		given[c.Context]++
		return options[(given[c.Context]-1)%len(options)]
	}}
}
