package local

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/recipe"
)

// The most slots that are chosen for a user who sets none. Outside training a second model may
// follow that the first one's plan knows nothing of.
const (
	mostTrainingSlots  = 512
	mostInferenceSlots = 32
)

// A Plan says how a run uses each device's memory.
type Plan struct {
	model.Plan
	Settings recipe.Settings
	Pool     model.Pool // of the policy's devices
	// SearchBytes is what encoders and vectors keep of the pool, beside every phase.
	SearchBytes int64

	architectures
}

// architectures are those of a run's models. The second counts only if the settings ask a local model of its own.
type architectures struct {
	policy, second model.Architecture
	teacher        *model.Architecture
}

func tenantOf(a model.Architecture, settings recipe.Settings, context, mostSlots int) model.Tenant {
	e := settings.Engine
	return model.Tenant{Architecture: a, MostSlots: mostSlots, Options: model.Options{
		Context: context, Precision: e.Precision, Attention: e.Attention, Kernels: e.Kernels,
		Slots: e.Slots, CacheTokens: e.CacheTokens, DecodeChunk: e.DecodeChunk, MicroBatch: e.MicroBatch, NoPrefixSharing: !e.SharePrefixes,
	}}
}

// asksReference reports that the second model is the reference model. It shares the policy's engine, and so its context.
func asksReference(s recipe.Settings) bool {
	return asksLocalModel(s) && s.Chat.Model == "" && s.Chat.Devices == 0
}

func asksLocalModel(s recipe.Settings) bool { return s.Needs().Chat && s.Chat.URL == "" }

func policyTenant(s recipe.Settings, a model.Architecture) model.Tenant {
	needs, o := s.Needs(), s.Optimizer
	context, mostSlots := s.Episode.Context, mostTrainingSlots
	isNeverSampled := needs.Demonstrations && len(s.Eval.Data) == 0
	if asksReference(s) {
		context = max(context, s.Chat.Context)
	} else if isNeverSampled || len(s.Sampler.URLs) > 0 {
		mostSlots = 0
	}
	tenant := tenantOf(a, s, context, mostSlots)
	tenant.Entropies = s.Reward.Show.Has(hook.Entropies)
	tenant.Training = &model.Training{
		AdamW:           kernels.AdamW{Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon, WeightDecay: o.WeightDecay},
		MaxGradientNorm: o.MaxGradientNorm,
		LoRARank:        s.LoRA.Rank,
		LoRAAlpha:       s.LoRA.Alpha,
		Seed:            lm.Seed(s.Seed),
		Reference:       needs.Reference || asksReference(s),
		Critic:          needs.Critic,
	}
	return tenant
}

// planMemory fits a run into the devices.
func (m *Machine) planMemory(ctx context.Context, s recipe.Settings, a architectures) (Plan, error) {
	all, err := m.openDevices(ctx, s.Deterministic)
	if err != nil {
		return Plan{}, err
	}
	all.pool.Deterministic = s.Deterministic
	var fitted model.Plan
	tenant := policyTenant(s, a.policy)
	tenant.Teacher = a.teacher
	switch {
	case !asksLocalModel(s) || asksReference(s):
		fitted, err = model.Fit(all.pool, tenant, nil)
	case s.Chat.Devices == 0:
		fitted, err = model.Fit(all.pool, tenant, new(tenantOf(a.second, s, chatContext(s, a.second), mostTrainingSlots)))
	default:
		fitted, err = m.fitApart(ctx, s, tenant, a.second)
	}
	plan := Plan{Plan: fitted, Settings: s, Pool: m.main.pool, architectures: a}
	for _, r := range m.reserved {
		plan.SearchBytes += r.bytes
	}
	plan.Pool.Bytes += plan.SearchBytes
	return plan, err
}

// fitApart gives the second model devices of its own.
func (m *Machine) fitApart(ctx context.Context, s recipe.Settings, policy model.Tenant, second model.Architecture) (model.Plan, error) {
	if err := m.splitDevices(ctx, s); err != nil {
		return model.Plan{}, err
	}
	mostSlots := cmp.Or(s.Engine.Slots, mostTrainingSlots)
	s.Engine.Slots, s.Engine.CacheTokens = 0, 0
	apart, err := model.Fit(m.second.pool, tenantOf(second, s, chatContext(s, second), mostSlots), nil)
	if err != nil { // which is not wrapped, or it would be taken for the policy's
		return model.Plan{}, fmt.Errorf("on its own devices, the second model does not fit: %s", err.Error())
	}
	plan, err := model.Fit(m.main.pool, policy, nil)
	plan.Helper = apart.Options
	return plan, err
}

// chosenEngine is the engine's settings, with the plan's choices in place of those that were left to it.
func (p Plan) chosenEngine() recipe.Engine {
	e := p.Settings.Engine
	e.Slots = p.Options.Slots
	e.CacheTokens = p.Options.CacheTokens
	e.MicroBatch = cmp.Or(e.MicroBatch, p.Options.MicroBatch)
	return e
}

// loopSettings are those that a method is built from. A method that limits how many episodes it plays at once
// goes by engine.slots, so here that counts the slots of all the devices or servers.
func (p Plan) loopSettings(dataPaths []string) recipe.Settings {
	s := p.Settings
	s.Data = dataPaths
	s.Engine = p.chosenEngine()
	slots := s.Engine.Slots * p.Pool.Devices
	if len(s.Sampler.URLs) > 0 {
		slots = s.Sampler.Concurrency * len(s.Sampler.URLs)
	}
	s.Engine.Slots = min(slots, 1<<16)
	return s
}

// Summary gives the plan's choices in one line.
func (p Plan) Summary() string {
	o := p.Options
	var parts, offloaded []string
	if p.Phases[0].Cache > 0 {
		slots := english.Plural(o.Slots, "slot", "")
		const sampling = "%s (episodes decoded at once) of up to %d tokens, sharing a KV cache of %d tokens"
		parts = append(parts, fmt.Sprintf(sampling, slots, o.Context, o.CacheTokens))
	}
	layers := english.Plural(o.KeptLayers, "layer", "")
	parts = append(parts, fmt.Sprintf("micro-batches of %d tokens, with the activations of %s kept", o.MicroBatch, layers))
	if o.WholeGradients {
		parts = append(parts, "gradients exchanged once an update")
	}
	if o.ParkIdle {
		offloaded = append(offloaded, "idle models")
	}
	if o.ParkOptimizer {
		offloaded = append(offloaded, "the optimiser")
	}
	if o.ParkInputs {
		offloaded = append(offloaded, "the layers' inputs")
	}
	if len(offloaded) > 0 {
		what := english.WordSeries(offloaded, "and")
		parts = append(parts, fmt.Sprintf("%s offloaded to %.1f GiB of host memory", what, display.GiB(p.ParkedBytes)))
	}
	if p.SearchBytes > 0 {
		parts = append(parts, fmt.Sprintf("%.1f GiB for searching", display.GiB(p.SearchBytes)))
	}
	return fmt.Sprintf("Plan: %s; %.1f GiB at the peak", strings.Join(parts, "; "), display.GiB(p.Peak().Total()+p.SearchBytes))
}
