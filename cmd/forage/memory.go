package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

// The most slots that are chosen for a user who sets none. Outside training a second model may
// follow that the first one's plan knows nothing of.
const (
	mostTrainingSlots = 512
	mostOtherSlots    = 32
)

func tenantOf(a model.Architecture, settings recipe.Settings, context, mostSlots int) model.Tenant {
	e := settings.Engine
	return model.Tenant{Architecture: a, MostSlots: mostSlots, Options: model.Options{
		Context: context, Precision: e.Precision, Attention: e.Attention, Kernels: e.Kernels,
		Slots: e.Slots, CacheTokens: e.CacheTokens, DecodeChunk: e.DecodeChunk, MicroBatch: e.MicroBatch, NoPrefixSharing: !e.SharePrefixes,
	}}
}

// asksItself reports a helper that is the starting model. It shares the policy's engine, and so its context.
func asksItself(settings recipe.Settings) bool {
	return settings.Needs().Chat && settings.Chat.URL == "" && settings.Chat.Model == "" && settings.Chat.Devices == 0
}

// planTraining fits a run into the pool. The helper counts only if the settings ask a local model of its own.
func (s *session) planTraining(settings recipe.Settings, policy, helper model.Architecture) (model.Plan, error) {
	needs, o := settings.Needs(), settings.Optimizer
	tenant := tenantOf(policy, settings, settings.Episode.Context, mostTrainingSlots)
	tenant.Training = &model.Training{
		AdamW:           kernels.AdamW{Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon, WeightDecay: o.WeightDecay},
		MaxGradientNorm: o.MaxGradientNorm,
		LoRARank:        settings.LoRA.Rank, LoRAAlpha: settings.LoRA.Alpha, Seed: lm.Seed(settings.Seed),
		Reference: needs.Reference || asksItself(settings), Critic: needs.Critic,
	}
	if settings.Recipe == recipe.Supervised && len(settings.Eval.Data) == 0 || len(settings.Sampler.URLs) > 0 && !asksItself(settings) {
		tenant.MostSlots = 0
	}
	var second *model.Tenant
	if asksItself(settings) {
		tenant.Context = max(tenant.Context, settings.Chat.Context)
	} else if needs.Chat && settings.Chat.URL == "" {
		second = new(tenantOf(helper, settings, chatContext(settings, helper), mostTrainingSlots))
	}
	if err := s.openDevice(settings.Deterministic); err != nil {
		return model.Plan{}, err
	}
	s.pool.Deterministic = settings.Deterministic
	if second == nil || settings.Chat.Devices == 0 {
		return model.Fit(*s.pool, tenant, second)
	}
	if err := s.setAside(settings); err != nil {
		return model.Plan{}, err
	}
	second.Slots, second.CacheTokens = 0, 0
	second.MostSlots = cmp.Or(settings.Engine.Slots, mostTrainingSlots)
	apart, err := model.Fit(*s.aside.pool, *second, nil)
	if err != nil {
		return model.Plan{}, fmt.Errorf("on its own devices, the second model does not fit: %s", err.Error())
	}
	plan, err := model.Fit(*s.pool, tenant, nil)
	plan.Helper = apart.Options
	return plan, err
}

// loadToUse loads a model that is not trained into what the session's other models leave.
func (s *session) loadToUse(checkpoint *model.Checkpoint, tenant model.Tenant, deterministic bool) (*model.Model, error) {
	if err := s.openDevice(deterministic); err != nil {
		return nil, err
	}
	plan, err := model.Fit(*s.pool, tenant, nil)
	if err != nil {
		return nil, err
	}
	held := plan.Peak().Weights + plan.Peak().Cache
	s.pool.Bytes -= held
	s.atEnd(func() { s.pool.Bytes += held })
	return s.load(checkpoint, plan.Options)
}

func chatContext(settings recipe.Settings, helper model.Architecture) int {
	const holdsARetrievalCheck = 8192 // with its 40 passages
	return cmp.Or(settings.Chat.Context, min(holdsARetrievalCheck, helper.MaxContext()))
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }

func describePlan(plan model.Plan) string {
	o := plan.Options
	text := fmt.Sprintf("micro-batches of %d tokens, with the activations of %s kept", o.MicroBatch, english.Plural(o.KeptLayers, "layer", ""))
	if plan.Phases[0].Cache > 0 {
		slots := english.Plural(o.Slots, "slot", "")
		text = fmt.Sprintf("%s of up to %d tokens, sharing a cache of %d; %s", slots, o.Context, o.CacheTokens, text)
	}
	if o.WholeGradients {
		text += "; gradients exchanged once an update"
	}
	var parked []string
	if o.ParkIdle {
		parked = append(parked, "idle models")
	}
	if o.ParkOptimizer {
		parked = append(parked, "the optimiser")
	}
	if len(parked) > 0 {
		text += fmt.Sprintf("; %s parked in %.1f GiB of host memory", strings.Join(parked, " and "), gib(plan.ParkedBytes))
	}
	return fmt.Sprintf("Plan: %s; %.1f GiB at the peak", text, gib(plan.Peak().Total()))
}
