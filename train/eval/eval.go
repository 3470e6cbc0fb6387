// Package eval scores a model's answers.
package eval

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Mode says what help the model gets.
type Mode string

// The modes.
const (
	Agent  Mode = "agent"  // it searches, as in training
	RAG    Mode = "rag"    // it is shown what the question itself finds
	Closed Mode = "closed" // none
)

// Settings holds what evaluation adds to a protocol.
type Settings struct {
	Temperature  float64 `yaml:"temperature"`
	RAGPrompt    string  `yaml:"rag_prompt"`    // takes {passages} and {question}
	ClosedPrompt string  `yaml:"closed_prompt"` // takes {question}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	if err := errors.Join(template.Check(s.RAGPrompt, "question", "passages"), template.Check(s.RAGPrompt, "passages", "question")); err != nil {
		return errors.New("rag_prompt must hold {passages} and {question}, and no other placeholder")
	}
	if err := template.Check(s.ClosedPrompt, "question"); err != nil {
		return fmt.Errorf("closed_prompt %w", err)
	}
	return nil
}

// Env adapts the training environment to a mode.
func (s Settings) Env(env rollout.Env, mode Mode) (*rollout.Env, error) {
	env.Temperature = s.Temperature
	switch mode {
	case Agent:
	case RAG:
		env.Prompt, env.Turns = s.RAGPrompt, 0
	case Closed:
		env.Prompt, env.Turns = s.ClosedPrompt, 0
	default:
		return nil, fmt.Errorf("unknown mode %q: use agent, rag or closed", mode)
	}
	return &env, nil
}

// A Result holds means over questions. Intervals are 95%, by bootstrap.
type Result struct {
	N          int        `json:"n"`
	EM         float64    `json:"em"`
	F1         float64    `json:"f1"`
	EMInterval [2]float64 `json:"em_interval"`
	F1Interval [2]float64 `json:"f1_interval"`
	Searches   float64    `json:"searches"`
	FormatRate float64    `json:"format_rate"`

	Attempts []rollout.Attempt `json:"-"` // in the order of the tasks
}

// Run plays every task exactly once, and calls played, if it is set, after each.
func Run(ctx context.Context, env *rollout.Env, tasks []*rollout.Task, seed lm.Seed, played func()) (Result, error) {
	if len(tasks) == 0 {
		return Result{}, errors.New("there are no questions to evaluate on")
	}
	r := Result{N: len(tasks), Attempts: make([]rollout.Attempt, len(tasks))}
	err := rollout.Each(ctx, len(tasks), func(ctx context.Context, i int) error {
		group, err := env.Play(ctx, tasks[i], seed.Derive("eval", i), 1)
		if err != nil {
			return err
		}
		if r.Attempts[i] = group[0]; played != nil {
			played()
		}
		return nil
	})
	if err != nil {
		return Result{}, err
	}
	var em, f1, searches, formats []float64
	for _, a := range r.Attempts {
		em, f1 = append(em, reward.Score(a, reward.ExactMatch)), append(f1, reward.Score(a, reward.F1))
		searches, formats = append(searches, float64(a.Searches())), append(formats, 0)
		if reward.WellFormed(a) {
			formats[len(formats)-1] = 1
		}
	}
	r.EM, r.F1, r.Searches, r.FormatRate = mean(em), mean(f1), mean(searches), mean(formats)
	r.EMInterval, r.F1Interval = interval(em), interval(f1)
	return r, nil
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func interval(values []float64) [2]float64 {
	const resamples = 2000
	random, means, drawn := rand.New(rand.NewPCG(1, 2)), make([]float64, resamples), make([]float64, len(values))
	for i := range means {
		for j := range drawn {
			drawn[j] = values[random.IntN(len(values))]
		}
		means[i] = mean(drawn)
	}
	slices.Sort(means)
	return [2]float64{means[resamples*25/1000], means[resamples*975/1000-1]}
}
