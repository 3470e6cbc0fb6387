// Package curves reads what runs have logged, and plots it for groups of them.
package curves

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/forage/forage/internal/rundir"
)

// A Run is the log of one seed, with what tells it from others.
type Run struct {
	Dir     string
	Seed    string
	HeldOut []rundir.Input       // the files of questions, and then their corpus
	Log     []map[string]float64 // a line a step

	settings map[string]string
}

// IsRun reports whether a path is a run's folder.
func IsRun(path string) bool { return rundir.Is(path) }

// Read reads a run, which may still be training.
func Read(dir string) (Run, error) {
	folder, err := rundir.Open(dir)
	if err != nil {
		return Run{}, err
	}
	r, err := readSettings(folder)
	if err != nil {
		return Run{}, err
	}
	r.HeldOut = folder.Manifest.HeldOut
	r.Log, err = folder.Metrics()
	return r, err
}

// OfCheckpoint returns the run that holds a checkpoint, without its log. It reports false if no such run can be read.
func OfCheckpoint(dir string) (Run, bool) {
	folder, _, isCheckpoint := rundir.Of(dir)
	if !isCheckpoint {
		return Run{}, false
	}
	r, err := readSettings(folder)
	return r, err == nil
}

// readSettings takes the config as plain YAML, so that a run of a method which this program lacks can be read too.
func readSettings(folder *rundir.Run) (Run, error) {
	text, err := os.ReadFile(folder.ConfigPath())
	if err != nil {
		return Run{}, err
	}
	var config map[string]any
	if err := yaml.Unmarshal(text, &config); err != nil {
		return Run{}, fmt.Errorf("%s: %w", folder.ConfigPath(), err)
	}
	settings := map[string]string{}
	flatten(settings, "", config)
	return Run{Dir: folder.Dir, Seed: settings["seed"], settings: settings}, nil
}

func flatten(into map[string]string, prefix string, section map[string]any) {
	for key, value := range section {
		if inner, isSection := value.(map[string]any); isSection {
			flatten(into, prefix+key+".", inner)
		} else {
			into[prefix+key] = fmt.Sprint(value)
		}
	}
}

// Changes lists the settings that both runs have and that differ, but for the seed.
func (r Run) Changes(other Run) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.settings)), func(key string) bool {
		value, isShared := other.settings[key]
		return key == "seed" || !isShared || value == r.settings[key]
	})
}

// FirstLostStep returns the first step that the log lacks before its end, or 0. A line that is damaged leaves such a gap.
func (r Run) FirstLostStep() int {
	for i, line := range r.Log {
		if int(line["step"]) > i+1 {
			return i + 1
		}
	}
	return 0
}

// Last returns the last line that has a metric, or nil.
func (r Run) Last(metric string) map[string]float64 {
	for _, line := range slices.Backward(r.Log) {
		if _, isLogged := line[metric]; isLogged {
			return line
		}
	}
	return nil
}

// Scoring spells out the settings that decide what a held-out score means.
func (r Run) Scoring() string {
	match := cmp.Or(r.settings["reward.match"], "search-r1") // which the first release's configs lack
	return fmt.Sprintf("eval.samples=%s, eval.temperature=%s, eval.limit=%s and reward.match=%s",
		r.settings["eval.samples"], r.settings["eval.temperature"], r.settings["eval.limit"], match)
}
