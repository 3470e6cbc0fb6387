// Recipe trains by a method that Forage does not have: of each question's episodes only the best
// and the worst are trained, and every search has a price. docs/own-recipe.md walks through it.
//
//	go run ./examples/recipe OUT model=NAME data=FILE index=DIR [KEY=VALUE ...]
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// extremes is the whole method.
func extremes(env *rollout.Env, tasks []*rollout.Task, s recipe.Settings) train.Recipe {
	collect := func(ctx context.Context, step int) ([]rollout.Group, error) {
		groups := make([]rollout.Group, s.Questions)
		return groups, rollout.Each(ctx, s.Questions, func(ctx context.Context, i int) error {
			task := tasks[((step-1)*s.Questions+i)%len(tasks)]
			group, err := env.Play(ctx, task, lm.Seed(s.Seed).Derive(step, i), s.Samples)
			if err != nil {
				return err
			}
			for j, a := range group {
				group[j].Reward = []rollout.Part{
					{Name: "f1", Value: reward.Score(a, reward.F1)},
					{Name: "price", Value: -0.05 * float64(a.Searches())},
				}
			}
			slices.SortStableFunc(group, func(a, b rollout.Attempt) int { return cmp.Compare(a.Total(), b.Total()) })
			groups[i] = rollout.Group{group[0], group[len(group)-1]}
			return nil
		})
	}
	return train.Recipe{Collect: collect, Credit: credit.LeaveOneOut, Objective: lm.Objective{Temperature: s.Temperature, Entropy: s.Loss.Entropy}}
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: recipe OUT model=NAME data=FILE index=DIR [KEY=VALUE ...]")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out string, sets []string) error {
	device, err := model.OpenDevice(ctx, model.DeviceOptions{Progress: os.Stderr})
	if err != nil {
		return err
	}
	s, err := readSettings(device.IsGPU(), sets)
	if err != nil {
		return err
	}
	questions, errData := dataset.Read(s.Data[0])
	index, errIndex := bm25.Open(s.Index, bm25.Defaults())
	checkpoint, errModel := model.Find(ctx, s.Model, os.Stderr)
	if err := errors.Join(errData, errIndex, errModel); err != nil {
		return err
	}
	if err := cmp.Or(s.FitContext(device.IsGPU(), checkpoint.MaxContext()), os.Mkdir(out, 0o755)); err != nil {
		return err
	}
	policy, err := model.Load(device, checkpoint, model.Options{
		Context: s.Episode.Context, Slots: cmp.Or(s.Engine.Slots, 32),
		Training: &model.Training{AdamW: kernels.AdamW{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, MaxGradientNorm: 1, LoRARank: 16, LoRAAlpha: 32},
	})
	if err != nil {
		return err
	}
	defer policy.Close()

	env := &rollout.Env{Protocol: s.Episode, Sampler: policy, Tokenizer: checkpoint.Tokenizer, Searcher: index, Temperature: s.Temperature}
	loop := train.Loop{Recipe: extremes(env, rollout.Tasks(questions), s), Learner: policy, Steps: s.Steps, LearningRate: s.Optimizer.LearningRate}
	err = loop.Run(ctx, 1, func(step train.Step) error {
		_, err := fmt.Printf("step %d: reward %.2f\n", step.Number, step.Metrics["reward"])
		return err
	})
	if err != nil {
		return err
	}
	return policy.SavePolicy(out)
}

// readSettings borrows Forage's own settings, for their prompts and limits.
func readSettings(isGPU bool, sets []string) (s recipe.Settings, err error) {
	overrides := make([]recipe.Override, len(sets))
	for i, set := range sets {
		if overrides[i], err = recipe.ParseSet(set); err != nil {
			return s, err
		}
	}
	if s, err = recipe.Load(isGPU, overrides...); err == nil && len(s.Data) != 1 {
		err = errors.New("give one file of questions, as data=FILE")
	}
	return s, err
}
