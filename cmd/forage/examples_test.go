package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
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
		shapes := filepath.Join("testdata", "shapes", folder)
		if _, err := os.Stat(shapes); err != nil {
			shapes = shareddata.Path(t, "qwen/"+folder)
		}
		stored = append(stored, recipe.Set("model", shapes))
		if settings.Chat.Model != "" { // whose shapes are the policy's
			stored = append(stored, recipe.Set("chat.model", shapes))
		}
		if encoder := settings.Retriever.Encoder; encoder != "" {
			stored = append(stored, recipe.Set("retriever.encoder", filepath.Join("testdata", "shapes", filepath.Base(encoder))))
		}
		if settings.Recipe != name {
			t.Errorf("%s.yaml is for %s", name, settings.Recipe)
		}
		one, onOne := planOnH100s(t, stored, 1)
		_, onEight := planOnH100s(t, stored, 8)
		table += fmt.Sprintf("| `%s` | %d | %s | %s | %.1f GiB |\n",
			name, one.Settings.Episode.Context, onOne, onEight, display.GiB(one.SavedBytes))
	}
	stale := regexp.MustCompile(`<!-- generated: plans -->\n(\|.*\n)*`)
	golden.Check(t, page, stale.ReplaceAllLiteralString(golden.Read(t, page), table))
}

func planOnH100s(t *testing.T, overrides []recipe.Override, count int) (_ local.Plan, summary string) {
	m, err := local.New(local.Options{Card: "h100", Devices: count})
	check(t, err)
	plan, _, err := m.Plan(t.Context(), "", overrides...)
	if _, hasNoRoom := errors.AsType[*model.NoRoomError](err); hasNoRoom {
		return plan, "does not fit"
	}
	check(t, err)
	return plan, sumUp(plan)
}

func sumUp(plan local.Plan) string {
	text := fmt.Sprintf("%.1f GiB, %d slots", display.GiB(plan.Peak().Total()+plan.SearchBytes), plan.Options.Slots)
	if plan.ParkedBytes > 0 {
		text += fmt.Sprintf("; %.0f GiB of host memory", display.GiB(plan.ParkedBytes))
	}
	return text
}

func TestTheFirstHoursScriptIsWellFormed(t *testing.T) {
	if output, err := exec.CommandContext(t.Context(), "bash", "-n", "../../examples/first-hour.sh").CombinedOutput(); err != nil {
		t.Errorf("%s", output)
	}
}
