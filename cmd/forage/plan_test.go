package main

import (
	"encoding/json"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

type printedEstimate struct {
	Seconds float64              `json:"seconds_per_step"`
	Lengths local.EpisodeLengths `json:"episode_lengths"`
}

func estimateOf(t *testing.T, arguments string) (e printedEstimate) {
	check(t, json.Unmarshal([]byte(mustRun(t, "plan --json --gpu h100 "+arguments)[0]), &e))
	return e
}

func TestAnEstimateTakesARunsOwnEpisodes(t *testing.T) {
	enterReleased(t)
	for _, name := range recipe.Names() {
		run := filepath.Join("repeated", name)
		mustRun(t, "train --steps 1 --config "+filepath.Join("runs", name, "config.yaml")+" --out "+run)
		e, m := estimateOf(t, "--run "+run), metricsOf(t, run)[0]
		// The engine also counts what a second model writes, and SLATE's last action, which is no candidate.
		sampled, least := e.Lengths.Episodes*e.Lengths.SampledTokens, m["sampled_tokens"]
		if name != "search-r1" && name != "s3-r1" && name != "stepsearch" {
			least /= 8
		}
		if e.Lengths.Source != run || sampled < least-0.5 || sampled > m["sampled_tokens"]+0.5 || !(e.Seconds > 0) {
			t.Errorf("%s sampled %g tokens, and its estimate is %+v", name, m["sampled_tokens"], e)
		}
	}

	few := estimateOf(t, "--run repeated/search-r1 --set questions=6000")
	many := estimateOf(t, "--run repeated/search-r1 --set questions=60000")
	if math.Abs(many.Lengths.Episodes/few.Lengths.Episodes-10) > 0.01 || math.Abs(many.Seconds/few.Seconds-10) > 0.01 {
		t.Errorf("ten times the questions gave %+v, after %+v", many, few)
	}
}

func TestARunsEpisodesStandOnlyForItsOwnLimits(t *testing.T) {
	enterReleased(t)
	mustRun(t, "train --steps 1 --config runs/search-r1/config.yaml --out pilot")
	for _, other := range []string{"--recipe s3-r1", "--set episode.turns=1"} {
		output, err := exec.CommandContext(t.Context(), "forage", strings.Fields("plan --gpu h100 --run pilot "+other)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "say nothing of another recipe") {
			t.Errorf("%s gave %v: %s", other, err, output)
		}
	}
}
