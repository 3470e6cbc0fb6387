package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// Inputs are the settings and the data of a run. What its method does not need is empty.
type Inputs struct {
	Settings       Settings
	Tasks          []*rollout.Task
	Demonstrations []rollout.Attempt
	Searcher       search.Searcher

	isUnrewarded bool // by the settings, though the method needs a reward
}

// CheckRewarded refuses a run that has no teacher and no reward, neither in its settings nor among its helpers, which may be nil.
func (in Inputs) CheckRewarded(helpers *Helpers) error {
	if in.isUnrewarded && in.Settings.Teacher.Model == "" && (helpers == nil || helpers.Reward == nil) {
		return errUnrewarded
	}
	return nil
}

// Prepare checks the settings and the questions, and reads any demonstrations from s.Data.
// It samples nothing, so that bad data is refused before a model is loaded.
func (s Settings) Prepare(ctx context.Context, env *rollout.Env, tasks []*rollout.Task) (Inputs, error) {
	return s.PrepareCounting(ctx, env, tasks, func() {})
}

// PrepareCounting is Prepare that calls done after each question.
func (s Settings) PrepareCounting(ctx context.Context, env *rollout.Env, tasks []*rollout.Task, done func()) (Inputs, error) {
	m, err := s.method()
	if err != nil {
		return Inputs{}, err
	}
	if err := s.Validate(); err != nil {
		return Inputs{}, err
	}
	demonstrations, err := s.readDemonstrations(ctx, *env)
	if err != nil {
		return Inputs{}, err
	}
	in := Inputs{Settings: s, Tasks: tasks, Demonstrations: demonstrations, Searcher: env.Searcher}
	if err := in.checkNeeds(); err != nil {
		return Inputs{}, err
	}
	if m.Validate != nil {
		err := m.Validate(in)
		in.isUnrewarded = errors.Is(err, errUnrewarded)
		if err != nil && !in.isUnrewarded {
			return Inputs{}, err
		}
	}
	if err := in.checkQuestions(ctx, env, done); err != nil {
		return Inputs{}, err
	}
	return in, nil
}

func (s Settings) readDemonstrations(ctx context.Context, env rollout.Env) (all []rollout.Attempt, err error) {
	if !s.Needs().Demonstrations {
		return nil, nil
	}
	env.ProposerPrompt = s.SelfPlay.Prompt
	for _, path := range s.Data {
		attempts, err := env.ReadDemonstrations(ctx, path)
		if err != nil {
			return nil, err
		}
		all = append(all, attempts...)
	}
	return all, nil
}

func (in Inputs) checkNeeds() error {
	library, isLibrary := in.Searcher.(search.Library)
	switch needs := in.Settings.Needs(); {
	case needs.Questions && len(in.Tasks) == 0:
		return errors.New("there are no questions to train on: set data to a file that holds some")
	case needs.Demonstrations && len(in.Demonstrations) == 0:
		return errors.New("there are no demonstrations to train on: set data to a file that holds some")
	case needs.SelfPlay && (!isLibrary || library.Len() == 0):
		return fmt.Errorf("%s draws its seed documents from an index on this machine: build one with forage index, and set index",
			in.Settings.Recipe)
	}
	return nil
}

// checkQuestions makes sure that each prompt fits the context, and that each question has what the rewards need.
func (in Inputs) checkQuestions(ctx context.Context, env *rollout.Env, done func()) error {
	for _, task := range in.Tasks {
		if _, err := env.Root(ctx, task, 0); err != nil {
			return err
		}
		done()
	}
	if !in.Settings.Needs().Questions {
		return nil
	}
	return in.Settings.Reward.check(in.Tasks)
}

// Wiring is what a loop samples, trains and asks.
type Wiring struct {
	Env     *rollout.Env // samples the policy
	Learner lm.Learner
	Critic  lm.Critic                   // if the settings need one
	Helpers *Helpers                    // if the settings need any
	Publish func(context.Context) error // as in train.Loop
	// Teacher scores tokens under teacher.model, if that is set.
	Teacher func(ctx context.Context, batch []lm.Sequence, temperature float64) ([][]float32, error)
}

// NewLoop builds the loop that the settings describe.
func (in Inputs) NewLoop(w Wiring) (*train.Loop, error) {
	s := in.Settings
	m, err := s.method()
	if err != nil {
		return nil, err
	}
	if w.Helpers == nil { // and otherwise their fields may still be set
		if err := in.CheckRewarded(nil); err != nil {
			return nil, err
		}
	}
	helpers := cmp.Or(w.Helpers, &Helpers{})
	recipe, err := m.Build(Builder{Settings: s, Tasks: in.Tasks, Demonstrations: in.Demonstrations, Env: w.Env, Helpers: helpers})
	if err != nil {
		return nil, err
	}
	aggregation := s.Loss.Aggregation
	if aggregation.Constant == 0 {
		aggregation.Constant = float64(s.Episode.Context)
	}
	var teacher *train.Teacher
	if s.Teacher.Model != "" {
		teacher = &train.Teacher{Score: w.Teacher, Weight: s.Teacher.Weight}
	}
	isSampled := !recipe.Objective.Likelihood
	return &train.Loop{
		Recipe:            helpers.attend(recipe, in),
		Learner:           w.Learner,
		Critic:            w.Critic,
		Publish:           w.Publish,
		Steps:             s.Steps,
		LearningRate:      s.Optimizer.LearningRate,
		WarmUp:            s.Optimizer.WarmUp,
		MiniBatches:       s.Optimizer.MiniBatches,
		Epochs:            s.Optimizer.Epochs,
		Decay:             s.Optimizer.Decay,
		Teacher:           teacher,
		Aggregation:       aggregation,
		TrainObservations: !s.Loss.MaskObservations,
		Correction:        s.importanceWeights(isSampled),
		SkipSilentGroups:  isSampled && s.Loss.SkipSilentGroups,
		SamplerLogProbs:   isSampled && s.Loss.usesSamplerLogProbs(),
		Match:             s.Reward.Match,
		Lags:              isSampled && s.Sampler.Lag > 0,
	}, nil
}

func (s Settings) importanceWeights(isSampled bool) train.Correction {
	if !isSampled {
		return train.Correction{}
	}
	c := s.Loss.Correction
	// A server's kernels are not the trainer's. A ratio to the server's own probabilities allows for that already.
	if len(s.Sampler.URLs) > 0 && c.Level == "off" && !s.Loss.usesSamplerLogProbs() {
		c.Level = "token"
	}
	return c
}

// Loop is Prepare and NewLoop in one call. The loop's learner, the environment's sampler and the helpers' fields
// can be set afterwards. The helpers may be nil if the settings need none.
func (s Settings) Loop(ctx context.Context, env *rollout.Env, tasks []*rollout.Task, helpers *Helpers) (*train.Loop, error) {
	in, err := s.Prepare(ctx, env, tasks)
	if err != nil {
		return nil, err
	}
	return in.NewLoop(Wiring{Env: env, Helpers: helpers})
}
