package local

import (
	"context"
	"errors"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/preflight"
	"github.com/forage/forage/train/run/local/internal/estimate"
)

// Plan fits a run into the devices and estimates its time, from the models' configs alone. If pilot names a run, the overrides
// apply to its settings, and the estimate takes the lengths of its last episodes. With a *model.NoRoomError, the plan is the leanest.
func (m *Machine) Plan(ctx context.Context, pilot string, overrides ...recipe.Override) (Plan, Estimate, error) {
	defer m.Scope()()
	settings, sample, err := m.settingsToPlan(pilot, overrides)
	if err != nil {
		return Plan{}, Estimate{}, err
	}
	plan, err := m.planFromConfigs(ctx, settings)
	if refusal, isRefused := errors.AsType[*model.NoRoomError](err); isRefused {
		plan.Plan = refusal.Least
		return plan, Estimate{}, err
	}
	if err != nil {
		return Plan{}, Estimate{}, err
	}
	steps, err := sample(plan)
	if err != nil {
		return Plan{}, Estimate{}, err
	}
	e, err := m.estimate(plan, steps)
	return plan, e, err
}

// A stepSampler gives steps that stand for those of a planned run.
type stepSampler func(Plan) (estimate.Sample, error)

func (m *Machine) settingsToPlan(dir string, user []recipe.Override) (recipe.Settings, stepSampler, error) {
	if dir == "" {
		settings, err := m.Settings(user...)
		return settings, func(p Plan) (estimate.Sample, error) { return estimate.Assume(p.Settings, p.EpisodeTokens), nil }, err
	}
	folder, err := rundir.Open(dir)
	if err != nil {
		return recipe.Settings{}, nil, err
	}
	config, err := m.pilotConfig(folder)
	if err != nil {
		return recipe.Settings{}, nil, err
	}
	piloted, err := m.Settings(config...)
	if err != nil {
		return recipe.Settings{}, nil, err
	}
	settings, err := m.Settings(append(without(config, m.chosenForItsDevice(folder, piloted)...), user...)...)
	if err != nil {
		return recipe.Settings{}, nil, err
	}
	pilot := estimate.Pilot{Folder: folder, Settings: piloted}
	return settings, func(p Plan) (estimate.Sample, error) { return pilot.Sample(p.Settings) }, pilot.StandsFor(settings)
}

// pilotConfig reads a run's config. A method that this program lacks gives way to the default one, under the same settings.
func (m *Machine) pilotConfig(folder *rundir.Run) ([]recipe.Override, error) {
	config, err := recipe.ReadConfig(folder.ConfigPath())
	if err != nil {
		return nil, err
	}
	if _, err := m.Settings(recipe.Within(config, "recipe")...); err == nil {
		return config, nil
	}
	method, err := methodOf(folder)
	if err != nil {
		return nil, err
	}
	m.note("The method %q is not built in, so it is planned as the default one, with the run's settings and episodes. "+
		"That leaves out any model that only its own code asks for.", method)
	return without(config, "recipe", "custom"), nil
}

// chosenForItsDevice lists the settings of a run that would not suit this machine.
func (m *Machine) chosenForItsDevice(folder *rundir.Run, s recipe.Settings) []string {
	if wasOnGPU := !strings.HasPrefix(folder.Manifest.Device, "CPU"); wasOnGPU != m.IsGPU() {
		return []string{"engine"}
	}
	if s.Deterministic {
		return []string{"engine.slots", "engine.cache_tokens", "engine.micro_batch"}
	}
	return nil
}

func (m *Machine) planFromConfigs(ctx context.Context, s recipe.Settings) (Plan, error) {
	if s.Model == "" {
		return Plan{}, preflight.ErrNoModel
	}
	policy, err := findModel(ctx, m, policyOf(s), model.Finder.Architecture)
	if err != nil {
		return Plan{}, err
	}
	if err := s.FitContext(m.IsGPU(), policy.MaxContext()); err != nil {
		return Plan{}, usage.Mark(err)
	}
	if err := m.reserveFromConfigs(ctx, s); err != nil {
		return Plan{}, err
	}
	teacher, err := m.outlineTeacher(ctx, s)
	if err != nil {
		return Plan{}, err
	}
	if !asksLocalModel(s) {
		return m.planMemory(ctx, s, architectures{policy: policy, teacher: teacher})
	}
	second, err := findModel(ctx, m, secondOf(s), model.Finder.Architecture)
	if err != nil {
		return Plan{}, err
	}
	if err := checkChatContext(s, second); err != nil {
		return Plan{}, err
	}
	return m.planMemory(ctx, s, architectures{policy, second, teacher})
}

// A DryRun shows what a run would do.
type DryRun struct {
	Prompt       string // the first, with its special tokens spelt out
	PromptTokens []int32
	Stops        []string
	EndTokens    []int32
	EndSpellings []string
	Plan         Plan
	Estimate     Estimate
}

// DryRun makes all the checks of a run into dir that come before the loading of weights, and downloads none.
func (m *Machine) DryRun(ctx context.Context, dir string, settings recipe.Settings) (DryRun, error) {
	defer m.Scope()()
	if err := preflight.CheckInputsNamed(settings); err != nil {
		return DryRun{}, err
	}
	in, err := m.readInputs(ctx, settings, model.Finder.Preview)
	if err != nil {
		return DryRun{}, err
	}
	if err := in.data.checkRecallEarnable(); err != nil {
		return DryRun{}, err
	}
	if err := preflight.CheckDisk(dir, preflight.CheckpointsAtOnce(settings, 0, 0), in.plan.SavedBytes); err != nil {
		return DryRun{}, err
	}
	prompt, err := in.firstPrompt(ctx)
	if err != nil {
		return DryRun{}, err
	}
	e, err := m.estimate(in.plan, estimate.Assume(in.settings, in.plan.EpisodeTokens))
	if err != nil {
		return DryRun{}, err
	}
	plan := in.plan
	plan.Settings.Model = in.checkpoint.Name() // which has the hub's commit
	if settings.Chat.Model != "" && asksLocalModel(settings) {
		plan.Settings.Chat.Model = in.second.checkpoint.Name()
	}
	spell := func(tokens []int32) (spellings []string) {
		for _, token := range tokens {
			spellings = append(spellings, string(in.checkpoint.Tokenizer.Spelling(token)))
		}
		return spellings
	}
	return DryRun{
		Prompt: strings.Join(spell(prompt), ""), PromptTokens: prompt, Stops: in.prompter.env(nil, nil).Stops(),
		EndTokens: in.checkpoint.EndTokens, EndSpellings: spell(in.checkpoint.EndTokens), Plan: plan, Estimate: e,
	}, nil
}
