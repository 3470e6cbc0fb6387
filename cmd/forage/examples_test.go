package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

func TestThePapersPlansAreGenerated(t *testing.T) {
	const page = "../../examples/README.md"
	table := "<!-- generated: plans -->\n| Config | Context | One H100 | Each of eight | A checkpoint |\n|---|---|---|---|---|\n"
	for _, name := range recipe.Names() {
		stored, err := recipe.ReadConfig("../../examples/papers/" + name + ".yaml")
		check(t, err)
		settings, err := recipe.Load(true, stored...)
		check(t, err)
		folder := filepath.Base(settings.Model)
		folder = cmp.Or(map[string]string{"Qwen2.5-7B": "Qwen2.5-7B-Instruct"}[folder], folder) // whose shapes are the same
		policy, err := model.FindArchitecture(t.Context(), shareddata.Path(t, "qwen/"+folder), nil)
		check(t, cmp.Or(err, settings.FitContext(true, policy.MaxContext())))
		if settings.Recipe != name {
			t.Errorf("%s.yaml is for %s", name, settings.Recipe)
		}
		one, eight := planOnH100s(t, settings, policy, 1), planOnH100s(t, settings, policy, 8)
		table += fmt.Sprintf("| `%s` | %d | %s | %s | %.1f GiB |\n", name, settings.Episode.Context, sumUp(one), sumUp(eight), gib(one.SavedBytes))
	}
	golden.Check(t, page, regexp.MustCompile(`<!-- generated: plans -->\n(\|.*\n)*`).ReplaceAllLiteralString(golden.Read(t, page), table))
}

func planOnH100s(t *testing.T, settings recipe.Settings, policy model.Architecture, count int) model.Plan {
	pool, err := model.CardPool("h100")
	check(t, err)
	pool.Devices = count
	plan, err := (&session{kind: plugin.CUDA, pool: &pool}).planTraining(settings, policy, policy)
	check(t, err)
	return plan
}

func sumUp(plan model.Plan) string {
	text := fmt.Sprintf("%.1f GiB, %d slots", gib(plan.Peak().Total()), plan.Options.Slots)
	if plan.ParkedBytes > 0 {
		text += fmt.Sprintf("; %.0f GiB of host memory", gib(plan.ParkedBytes))
	}
	return text
}

func TestTheFirstHoursScriptIsWellFormed(t *testing.T) {
	if output, err := exec.CommandContext(t.Context(), "bash", "-n", "../../examples/first-hour.sh").CombinedOutput(); err != nil {
		t.Errorf("%s", output)
	}
}
