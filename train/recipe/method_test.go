package recipe_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

type ownSettings struct {
	Price float64 `yaml:"price"`
	Hint  string  `yaml:"hint"`
}

// registerOwn adds a method whose only reward is its own.
var registerOwn = sync.OnceFunc(func() {
	recipe.Register(recipe.Method{
		Name: "own",
		Preset: func(s *recipe.Settings, _ bool) {
			s.Custom = &ownSettings{Price: 0.5, Hint: "none"}
			s.Reward.EM = 0
		},
		Validate: func(in recipe.Inputs) error {
			if in.Settings.Custom.(*ownSettings).Price == 0 {
				return errors.New("custom.price must not be 0")
			}
			return nil
		},
		Build: func(b recipe.Builder) (train.Recipe, error) {
			return b.Recipe(b.EachQuestion(func(ctx context.Context, d recipe.Draw) (rollout.Group, error) {
				group, err := b.Env.Play(ctx, d.Task, d.Seed, 1)
				if err == nil {
					group[0].Reward = []rollout.Part{{Name: "price", Value: b.Settings.Custom.(*ownSettings).Price}}
				}
				return group, err
			})), nil
		},
	})
})

func TestAMethodOfOnesOwnHasSettingsLikeAnyOther(t *testing.T) {
	registerOwn()
	s := mustLoad(t, "recipe: own\ncustom:\n  price: -2", "custom.hint=007: #")
	if got := *s.Custom.(*ownSettings); got != (ownSettings{-2, "007: #"}) {
		t.Errorf("got %+v", got)
	}
	config, err := s.YAML()
	if again := mustLoad(t, string(config), "custom.price=3"); err != nil || fmt.Sprint(again.Changes(s)) != "[{custom.price -2 3}]" {
		t.Errorf("the stored settings differ by %v (%v)", again.Changes(s), err)
	}
	for sets, want := range map[string]string{
		"recipe=own custom.prize=1":    "did you mean custom.price?",
		"recipe=own custom.price=dear": "custom.price must be a number",
		"custom.price=1":               `unknown setting "custom.price"`,
	} {
		_, err := load(t, "", strings.Fields(sets)...)
		expectError(t, err, want)
	}
}

func TestAMethodOfOnesOwnIsCheckedAndBuilt(t *testing.T) {
	registerOwn()
	_, err := build(t, guesser(), tasksNamed("a"), "recipe=own", "custom.price=0")
	expectError(t, err, "custom.price must not be 0")
	groups, updates := run(t, 1, guesser(), tasksNamed("a"), "recipe=own", "custom.price=7")
	if each(groups, outcome) != "7" || len(updates) != 1 {
		t.Errorf("it earned %s, in %d updates", each(groups, outcome), len(updates))
	}
}

func TestRegisterRefusesAMethodThatCouldNotWork(t *testing.T) {
	built := func(recipe.Builder) (train.Recipe, error) { return train.Recipe{}, nil }
	withCustom := func(custom any) recipe.Method {
		return recipe.Method{Name: "new", Build: built, Preset: func(s *recipe.Settings, _ bool) { s.Custom = custom }}
	}
	for want, m := range map[string]recipe.Method{
		"needs a Name and a Build": {Name: "new"},
		"has that name":            {Name: "slate", Build: built},
		"a pointer to a struct":    withCustom(ownSettings{}),
		"Custom.Untagged must":     withCustom(&struct{ Untagged int }{}),
	} {
		func() {
			defer func() { expectError(t, fmt.Errorf("%v", recover()), want) }()
			recipe.Register(m)
		}()
	}
}
