// Recipe trains by a method that Forage does not have: every search has a price, and of each question's episodes
// only the best and the worst are trained. The same command resumes. docs/own-recipe.md walks through it.
package main

import (
	"cmp"
	"context"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

type custom struct {
	Price float64 `yaml:"price"` // of a search, which is set as custom.price
}

var extremes = recipe.Method{Name: "extremes", Preset: preset, Build: build}

func preset(s *recipe.Settings, gpu bool) {
	recipe.PresetSearchR1(s, gpu)
	s.Custom = &custom{Price: 0.05}
}

func build(b recipe.Builder) (train.Recipe, error) {
	price := b.Settings.Custom.(*custom).Price
	play := func(ctx context.Context, d recipe.Draw) (rollout.Group, error) {
		group, err := b.Env.Play(ctx, d.Task, d.Seed, b.Settings.Samples)
		if err != nil {
			return nil, err
		}
		if err := b.Reward(ctx, d.Step, group); err != nil {
			return nil, err
		}
		for i, episode := range group {
			group[i].Reward = append(episode.Reward, rollout.Part{Name: "price", Value: -price * float64(episode.Searches())})
		}
		slices.SortStableFunc(group, func(x, y rollout.Attempt) int { return cmp.Compare(x.Total(), y.Total()) })
		for i := 1; i < len(group)-1; i++ {
			group[i].Excluded = true // it is not trained, but counts in the metrics
		}
		return group, nil
	}
	return b.Recipe(b.EachQuestion(play)), nil
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: recipe RUN [CONFIG.yaml] model=NAME data=FILE [KEY=VALUE ...]")
	}
	recipe.Register(extremes)
	if err := trainInto(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func trainInto(dir string, args []string) error {
	overrides, err := recipe.ParseArgs(append(args, "recipe="+extremes.Name))
	if err != nil {
		return err
	}
	machine, err := local.New(local.Options{Log: os.Stderr})
	if err != nil {
		return err
	}
	defer machine.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM) // at which the last step is saved
	defer stop()
	_, err = run.Trainer{Machine: machine, Observers: []run.Observer{run.Print(os.Stderr)}}.StartOrResume(ctx, dir, overrides...)
	return err
}
