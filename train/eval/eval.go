// Package eval scores a model's answers, and compares the scores of two.
package eval

import (
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// Settings holds what evaluation adds to a protocol.
type Settings struct {
	Temperature     float64 `yaml:"temperature"`      // of `eval` and `ask`; 0 is greedy
	RAGPrompt       string  `yaml:"rag_prompt"`       // for the `rag` modes; takes `{passages}` and `{question}`
	ChainPrompt     string  `yaml:"cot_prompt"`       // asks for the next sentence of reasoning; takes `{passages}` and `{question}`, which the earlier sentences follow
	DecomposePrompt string  `yaml:"decompose_prompt"` // asks for sub-questions, one a line; takes `{question}`
	ClosedPrompt    string  `yaml:"closed_prompt"`    // for the closed book; takes `{question}`
	Samples         int     `yaml:"samples"`          // episodes a question, for pass@k. With more than one, a temperature of 0 becomes 1

	Data  []string `yaml:"data"`  // [held-out questions](evaluating.md#during-training) to score during training
	Index string   `yaml:"index"` // what they search, if not the run's index
	Every int      `yaml:"every"` // steps between such scores, each of which is also saved; 0 is at each checkpoint
	Limit int      `yaml:"limit"` // the first questions of each such file; 0 is all
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	if template.Check(s.RAGPrompt, "question", "passages") != nil || !template.Has(s.RAGPrompt, "passages") {
		return errors.New("rag_prompt must hold {passages} and {question}, and no other placeholder")
	}
	for key, prompt := range map[string]string{"cot_prompt": s.ChainPrompt, "decompose_prompt": s.DecomposePrompt} {
		if err := template.Check(prompt, "question", "passages"); err != nil && prompt != "" {
			return fmt.Errorf("%s %w", key, err)
		}
	}
	if err := template.Check(s.ClosedPrompt, "question"); err != nil {
		return fmt.Errorf("closed_prompt %w", err)
	}
	return nil
}

// ErrSimulated refuses to score a model that searches a simulator.
var ErrSimulated = errors.New("a simulator is told the gold answer, so evaluation needs a real index")

// A Job scores one mode.
type Job struct {
	Settings
	Mode  Mode
	Seed  lm.Seed
	Sheet *Sheet // if set, keeps each question's result, and spares those that it has
	Done  func() // if set, is called after each question
}

// Run plays every task exactly once. It takes the training environment.
func (j Job) Run(ctx context.Context, env *rollout.Env, tasks []*rollout.Task) (Result, error) {
	adapted, err := j.Env(*env, j.Mode)
	if err != nil {
		return Result{}, err
	}
	return j.run(ctx, adapted, env.Turns, tasks)
}

func (j Job) run(ctx context.Context, env *rollout.Env, rounds int, tasks []*rollout.Task) (Result, error) {
	if len(tasks) == 0 || j.Samples < 1 {
		return Result{}, errors.New("there are no questions to evaluate on")
	}
	if _, isSimulated := env.Searcher.(interface{ KnowsTheAnswer() }); isSimulated {
		return Result{}, ErrSimulated
	}
	groups := make([]rollout.Group, len(tasks))
	err := rollout.Each(ctx, len(tasks), func(ctx context.Context, i int) (err error) {
		task := tasks[i]
		if _, hasNoRecall := env.Searcher.(search.Snippets); hasNoRecall {
			task = new(*task)
			task.Gold = nil
		}
		groups[i], err = j.loadOrPlay(ctx, env, rounds, task, i)
		if err == nil && j.Done != nil {
			j.Done()
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	return summarise(groups), nil
}

func (j Job) loadOrPlay(ctx context.Context, env *rollout.Env, rounds int, task *rollout.Task, number int) (rollout.Group, error) {
	group, err := j.Sheet.saved(number, task)
	if err != nil || group != nil {
		return group, err
	}
	group, err = j.play(ctx, *env, rounds, task, j.Seed.Derive("eval", number))
	if err != nil {
		return nil, err
	}
	return group, j.Sheet.save(number, group)
}

func (j Job) play(ctx context.Context, env rollout.Env, rounds int, task *rollout.Task, seed lm.Seed) (_ rollout.Group, err error) {
	if j.Mode == Chain || j.Mode == Decompose {
		if env.Searcher, err = j.gather(ctx, gatherer{env: &env, task: task, seed: seed}, j.Mode, rounds); err != nil {
			return nil, err
		}
	}
	return env.Play(ctx, task, seed, j.Samples)
}
