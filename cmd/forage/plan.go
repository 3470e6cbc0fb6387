package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

const gpuUsage = "a `CARD`, which need not be present: " +
	"h100, h200, a100, a100-40gb, l40s, a10g, l4, rtx3090, rtx4090, rtx5090, or a size such as 24GB"

func planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "show how a run would use a GPU's memory and how long it would take, from the model's config alone",
		UsageText: "forage plan --model Qwen/Qwen2.5-3B-Instruct --gpu h100\n" +
			"forage plan --model Qwen/Qwen2.5-7B --gpu h100 --devices 8\n" +
			"forage plan --run runs/a --gpu rtx4090 --set lora.rank=16",
		Flags: withSettings(
			modelFlag(),
			countFlag("devices", devicesUsage, "one such card, or every visible GPU"),
			&cli.StringFlag{Name: "gpu", Usage: gpuUsage, DefaultText: "this machine's device"},
			&cli.StringFlag{Name: "run", Usage: "start from the settings of `RUN`, and take the lengths of its last episodes"},
			recipeFlag(),
		),
		Action: func(c *cli.Context) error {
			if err := expect(c, 0, 0); err != nil {
				return err
			}
			if !c.IsSet("gpu") {
				return withSession(showPlan)(c)
			}
			pool, err := model.CardPool(c.String("gpu"))
			if c.IsSet("device") {
				err = errors.New("give --gpu or --device, not both")
			}
			if err != nil {
				return usagef(c, "%v", err)
			}
			pool.Devices = max(c.Int("devices"), 1)
			return showPlan(c, &session{ctx: c.Context, kind: plugin.CUDA, pool: &pool})
		},
	}
}

func showPlan(c *cli.Context, s *session) error {
	user, err := overrides(c)
	if err != nil {
		return err
	}
	var pilot *pilotRun
	if c.IsSet("run") {
		if pilot, err = s.openPilot(c.String("run")); err != nil {
			return err
		}
		user = append(pilot.config, user...)
	}
	settings, err := s.settings(user...)
	if err != nil {
		return err
	}
	if pilot != nil {
		if err := pilot.standsFor(settings); err != nil {
			return err
		}
	}
	if settings.Model == "" {
		return usagef(c, "--model is required")
	}
	policy, err := s.findArchitecture(settings.Model)
	if err != nil {
		return err
	}
	if err := settings.FitContext(s.isGPU(), policy.MaxContext()); err != nil {
		return usageError{err}
	}
	helper := policy
	if settings.Needs().Chat && settings.Chat.URL == "" {
		if settings.Chat.Model != "" {
			if helper, err = s.findArchitecture(settings.Chat.Model); err != nil {
				return err
			}
		}
		if err := checkChatContext(settings, helper); err != nil {
			return err
		}
	}
	plan, err := s.planTraining(settings, policy, helper)
	if refusal, isRefused := errors.AsType[*model.NoRoomError](err); isRefused {
		value, text := describeWholePlan(settings, refusal.Pool, refusal.Least, refusal)
		return errors.Join(report(c, value, "%s", text), err)
	} else if err != nil {
		return err
	}
	var steps sampleSteps
	if pilot == nil {
		steps = assumedSteps(settings, plan)
	} else if steps, err = pilot.steps(settings); err != nil {
		return err
	}
	value, text, err := s.describeWithEstimate(plannedRun{settings: settings, plan: plan, policy: policy, helper: helper}, steps)
	if err != nil {
		return err
	}
	return report(c, value, "%s", text)
}

func (s *session) findArchitecture(name string) (model.Architecture, error) {
	name, err := checkpointOf(name)
	if err != nil {
		return model.Architecture{}, err
	}
	return model.FindArchitecture(s.ctx, name, os.Stderr)
}

func describeWholePlan(settings recipe.Settings, pool model.Pool, plan model.Plan, refusal *model.NoRoomError) (map[string]any, string) {
	o, t := plan.Options, plan.Options.Training
	value := map[string]any{
		"fits": refusal == nil, "pool": pool, "phases": plan.Phases, "peak_bytes": plan.Peak().Total(), "parked_bytes": plan.ParkedBytes,
		"context": o.Context, "slots": o.Slots, "micro_batch": o.MicroBatch, "kept_layers": o.KeptLayers,
		"cache_tokens": o.CacheTokens, "assumed_episode_tokens": plan.EpisodeTokens, "assumed_held_tokens": plan.HeldTokens,
		"park_idle": o.ParkIdle, "park_optimizer": o.ParkOptimizer, "lora_rank": t.LoRARank, "reference": t.Reference, "critic": t.Critic,
	}
	value["whole_gradients"] = o.WholeGradients
	if plan.Helper.Slots > 0 {
		value["chat_context"], value["chat_slots"] = plan.Helper.Context, plan.Helper.Slots
		value["chat_cache_tokens"] = plan.Helper.CacheTokens
	}
	if refusal != nil {
		value["advice"] = append([]string{}, refusal.Advice...)
	}

	tuning := "full tuning"
	if t.LoRARank > 0 {
		tuning = fmt.Sprint("LoRA of rank ", t.LoRARank)
	} else if t.Reference {
		tuning += ", a reference"
	}
	if t.Critic {
		tuning += ", a critic"
	}
	if plan.Helper.Slots > 0 {
		tuning += ", " + cmp.Or(settings.Chat.Model, settings.Model) + map[bool]string{false: " beside it", true: " on devices of its own"}[settings.Chat.Devices > 0]
	}
	if pool.Devices > 1 {
		pool.Name = fmt.Sprintf("Each of %d × %s", pool.Devices, pool.Name)
	}
	text := fmt.Sprintf("%s by %s: %s, in %s\n%s: a pool of %.1f GiB\n\n%s\n%s",
		settings.Model, settings.Recipe, tuning, o.Precision, pool.Name, gib(pool.Bytes), phaseTable(plan.Phases), describePlan(plan))
	if plan.Phases[0].Cache > 0 {
		const assumed = "\nIt assumes that an episode ends at %d tokens and holds %d on average. If they are longer, fewer run at once."
		text += fmt.Sprintf(assumed, plan.EpisodeTokens, plan.HeldTokens)
	}
	return value, text
}

func phaseTable(phases []model.Phase) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "GiB\tweights\toptimiser\tgradients\tcache\tactivations\tscratch\ttotal\t")
	for _, p := range phases {
		fmt.Fprint(table, p.Name, "\t")
		for _, bytes := range []int64{p.Weights, p.Optimizer, p.Gradients, p.Cache, p.Activations, p.Scratch, p.Total()} {
			fmt.Fprintf(table, "%.1f\t", gib(bytes))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into a string
	return text.String()
}
