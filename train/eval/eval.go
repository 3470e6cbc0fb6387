// Package eval scores a model's answers, and compares the scores of two.
package eval

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// Settings holds what evaluation adds to a protocol.
type Settings struct {
	// The sampling temperature of evaluation, `forage ask` and `forage serve`. 0 is greedy, except that an evaluation with
	// `eval.samples` above 1 then takes a temperature of 1.
	Temperature float64 `yaml:"temperature"`
	// The prompt that asks for the answer in the `rag`, `rag-cot` and `rag-decompose` modes. It must hold `{passages}` and `{question}`.
	RAGPrompt string `yaml:"rag_prompt"`
	// The prompt that asks for the next sentence of reasoning in the `rag-cot` mode. It must hold `{question}`, which is filled with the
	// question and the earlier sentences, and may hold `{passages}`.
	ChainPrompt string `yaml:"cot_prompt"`
	// The prompt that asks for sub-questions, one on each line, in the `rag-decompose` mode. It must hold `{question}`, and may hold
	// `{passages}`.
	DecomposePrompt string `yaml:"decompose_prompt"`
	// The prompt of the `closed` mode, in which the model answers without searching. It must hold `{question}`.
	ClosedPrompt string `yaml:"closed_prompt"`
	// Episodes sampled for each question in evaluation, which give pass@k. With more than one, an `eval.temperature` of 0 becomes 1.
	Samples int `yaml:"samples"`
	// If true, an episode that gives no answer is scored on its first reply that calls no tool. That is fair to a model that has
	// never learned the tags.
	PlainReplies bool `yaml:"plain_replies"`

	// One file, or a list, of [held-out questions](evaluating.md#during-training) to evaluate on during training. If empty, there is no
	// such evaluation.
	Data []string `yaml:"data"`
	// The index that is searched for the questions of `eval.data`. If empty, it is the run's `index`, or else the paragraphs inside those
	// questions.
	Index string `yaml:"index"`
	// Training steps between evaluations on `eval.data`, each of which also saves a checkpoint. 0 means `save.every`.
	Every int `yaml:"every"`
	// How many questions are used from the start of each `eval.data` file. 0 uses them all.
	Limit int `yaml:"limit"`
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
var ErrSimulated = errors.New("evaluation needs a real index, because a search simulator is told the gold answer")

// A Job scores one mode.
type Job struct {
	Settings
	Mode  Mode
	Seed  lm.Seed
	Sheet *Sheet // if set, keeps each question's result, and spares those that it has
	Done  func() // if set, is called after each question
	Match reward.Match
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
	return scorer{j.Match}.summarise(groups), nil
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
	return group, j.Sheet.save(number, group, scorer{j.Match})
}

func (j Job) play(ctx context.Context, env rollout.Env, rounds int, task *rollout.Task, seed lm.Seed) (_ rollout.Group, err error) {
	if j.Mode == Chain || j.Mode == Decompose {
		if env.Searcher, err = j.gather(ctx, gatherer{env: &env, task: task, seed: seed}, j.Mode, rounds); err != nil {
			return nil, err
		}
	}
	group, err := env.Play(ctx, task, seed, j.Samples)
	if err == nil && j.PlainReplies {
		for _, a := range group {
			takePlainReply(a)
		}
	}
	return group, err
}

// takePlainReply leaves the episode's end as it was, so that it still counts as ill formed.
func takePlainReply(a rollout.Attempt) {
	if _, isAnswered := a.Answer(); isAnswered {
		return
	}
	for _, turn := range a.Turns() {
		if turn.Call.Tool == rollout.Invalid {
			a.Last.Call = rollout.Call{Tool: rollout.Answer, Argument: strings.TrimSpace(thought.Without(turn.Text))}
			return
		}
	}
}
