package main

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/run/local"
)

// describeEstimated gives a plan that fits, with its estimate, for JSON and as text.
func describeEstimated(p local.Plan, e local.Estimate) (map[string]any, string) {
	step := e.Step.Total()
	all := step * float64(e.Steps)
	value := planFields(p, true)
	maps.Copy(value, map[string]any{
		"seconds_per_step": step, "seconds_by_phase": e.Step, "steps": e.Steps, "hours": all / 3600, "disk_bytes": e.DiskBytes,
		"rates": e.Rates, "episode_lengths": e.Lengths, "left_out": e.LeftOut,
	})
	return value, strings.Join([]string{
		describeMemory(p) + "\n",
		fmt.Sprintf("Estimate: %s a step (%s), from %s.", display.Duration(step), describePhases(e.Step), e.Rates),
		fmt.Sprintf("The run's %s would take %s, and %s of disk with %s.",
			english.Plural(e.Steps, "step", ""), display.Duration(all),
			humanize.IBytes(uint64(e.DiskBytes)), english.Plural(e.Checkpoints, "checkpoint", "")),
		describeLengths(e.Lengths),
		"The estimate leaves out " + english.WordSeries(e.LeftOut, "and") + ".",
	}, "\n")
}

func planFields(p local.Plan, fits bool) map[string]any {
	o, t := p.Options, p.Options.Training
	value := map[string]any{
		"fits": fits, "pool": p.Pool, "phases": p.Phases, "parked_bytes": p.ParkedBytes,
		"peak_bytes": p.Peak().Total() + p.SearchBytes, "search_bytes": p.SearchBytes,
		"context": o.Context, "slots": o.Slots, "micro_batch": o.MicroBatch, "kept_layers": o.KeptLayers,
		"cache_tokens": o.CacheTokens, "assumed_episode_tokens": p.EpisodeTokens, "assumed_held_tokens": p.HeldTokens,
		"park_idle": o.ParkIdle, "park_optimizer": o.ParkOptimizer, "park_inputs": o.ParkInputs, "whole_gradients": o.WholeGradients,
		"lora_rank": t.LoRARank, "reference": t.Reference, "critic": t.Critic,
	}
	if p.Helper.Slots > 0 {
		value["chat_context"] = p.Helper.Context
		value["chat_slots"] = p.Helper.Slots
		value["chat_cache_tokens"] = p.Helper.CacheTokens
	}
	return value
}

func describeMemory(p local.Plan) string {
	devices := p.Pool.Name
	if p.Pool.Devices > 1 {
		devices = fmt.Sprintf("Each of %d × %s", p.Pool.Devices, p.Pool.Name)
	}
	text := fmt.Sprintf("%s by %s: %s, in %s\n", p.Settings.Model, p.Settings.Recipe, describeModels(p), p.Options.Precision)
	text += fmt.Sprintf("%s: a memory pool of %.1f GiB\n\n", devices, display.GiB(p.Pool.Bytes))
	text += phaseTable(p.Phases) + "\n" + p.Summary()
	if p.Phases[0].Cache > 0 {
		const assumed = "\nThe slots are chosen for episodes that end at %d tokens, and hold %d of the cache on average as they grow. " +
			"If they are longer, fewer run at once."
		text += fmt.Sprintf(assumed, p.EpisodeTokens, p.HeldTokens)
	}
	return text
}

func describeModels(p local.Plan) string {
	t := p.Options.Training
	text := "full tuning"
	if t.LoRARank > 0 {
		text = fmt.Sprint("LoRA of rank ", t.LoRARank)
	} else if t.Reference {
		text += ", a reference model"
	}
	if t.Critic {
		text += ", a critic"
	}
	if p.Settings.Teacher.Model != "" {
		text += ", a teacher"
	}
	second := cmp.Or(p.Settings.Chat.Model, p.Settings.Model)
	switch {
	case p.Helper.Slots == 0:
		return text
	case p.Settings.Chat.Devices > 0:
		return text + ", " + second + " on devices of its own"
	}
	return text + ", " + second + " beside it"
}

func phaseTable(phases []model.Phase) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "GiB\tweights\toptimiser\tgradients\tcache\tactivations\tscratch\ttotal\t")
	for _, p := range phases {
		fmt.Fprint(table, p.Name, "\t")
		for _, bytes := range []int64{p.Weights, p.Optimizer, p.Gradients, p.Cache, p.Activations, p.Scratch, p.Total()} {
			fmt.Fprintf(table, "%.1f\t", display.GiB(bytes))
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into a string
	return text.String()
}

func describePhases(s local.StepSeconds) string {
	var parts []string
	add := func(name string, seconds float64) {
		if seconds > 0 {
			parts = append(parts, name+" "+display.Duration(seconds))
		}
	}
	add("decoding", s.Decode)
	add("prefill", s.Prefill)
	add("the second model", s.Chat)
	add("searching", s.Search)
	add("scoring", s.Score)
	add("updates", s.Update)
	return strings.Join(parts, ", ")
}

func describeLengths(l local.EpisodeLengths) string {
	lengths := fmt.Sprintf("%.0f episodes a step, of %.0f tokens on average, of which the model writes %.0f",
		l.Episodes, l.Tokens, l.SampledTokens)
	if l.AreAssumed() {
		return "The time assumes " + lengths + "."
	}
	return "The time is for " + lengths + ", as in " + l.Source + "."
}
