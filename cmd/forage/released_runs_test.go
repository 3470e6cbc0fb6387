package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
)

// enterReleased moves to a copy of testdata/released, with its corpus indexed.
func enterReleased(t *testing.T) {
	shareDevice(t, true)
	t.Chdir(t.TempDir())
	check(t, os.CopyFS(".", os.DirFS(filepath.Join(packageDir, "testdata/released"))))
	mustRun(t, "index corpus.jsonl.gz --out index")
}

// TestTheReleasedRunsRepeat trains each recipe as the first release did. testdata/released/README.md says how that was recorded.
func TestTheReleasedRunsRepeat(t *testing.T) {
	enterReleased(t)
	for _, name := range []string{"search-r1", "s3-r1", "stepsearch", "slate", "zerosearch", "searchmaster"} {
		t.Run(name, func(t *testing.T) {
			recorded, repeated := filepath.Join("runs", name), filepath.Join("repeated", name)
			mustRun(t, fmt.Sprintf("train --config %s/config.yaml --out %s", recorded, repeated))
			steps := len(readRows(t, filepath.Join(recorded, "metrics.jsonl")))
			for step := 1; step <= steps; step++ {
				compareRows(t, recorded, repeated, fmt.Sprintf("rollouts/step-%06d.jsonl.gz", step))
			}
			compareRows(t, recorded, repeated, "metrics.jsonl")
		})
	}
}

func readRows(t *testing.T, path string) (rows []any) {
	check(t, records.Read(path, func(row json.RawMessage, _ int) error {
		rows = append(rows, decodeJSON(t, string(row)))
		return nil
	}))
	if len(rows) == 0 {
		t.Fatalf("%s is empty", path)
	}
	return rows
}

func compareRows(t *testing.T, recorded, repeated, file string) {
	t.Helper()
	found := differencesFrom(readRows(t, filepath.Join(recorded, file)), readRows(t, filepath.Join(repeated, file)), "")
	if len(found) > 0 {
		first := strings.Join(found[:min(len(found), 8)], "\n")
		t.Errorf("%s has %d differences from the release's, starting with:\n%s", file, len(found), first)
	}
}

// machineMetric matches what depends on the machine, on caching or on packing. Such a metric must only be there.
var machineMetric = regexp.MustCompile(`^\[\d+\]\.(seconds/.*|memory/.*|goroutines|prefilled_tokens|trained_tokens)$`)

// gapMetric matches the sampler's differences from the trainer, which are nothing but rounding.
var gapMetric = regexp.MustCompile(`^\[\d+\]\.gap/`)

// differencesFrom compares decoded JSON. An object may have gained fields.
func differencesFrom(recorded, repeated any, path string) (found []string) {
	switch recorded := recorded.(type) {
	case map[string]any:
		fields, _ := repeated.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(recorded)) {
			found = append(found, differencesFrom(recorded[key], fields[key], path+"."+key)...)
		}
		return found
	case []any:
		items, _ := repeated.([]any)
		if len(items) != len(recorded) {
			return []string{fmt.Sprintf("%s has %d items, and had %d", path, len(items), len(recorded))}
		}
		for i := range recorded {
			found = append(found, differencesFrom(recorded[i], items[i], fmt.Sprintf("%s[%d]", path, i))...)
		}
		return found
	case float64:
		if number, isNumber := repeated.(float64); isNumber && isClose(path, recorded, number) {
			return nil
		}
	default:
		if recorded == repeated {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, and was %v", path, repeated, recorded)}
}

// isClose allows for another order of float32 sums. Token ids and counts are far too small to differ within it.
func isClose(path string, recorded, repeated float64) bool {
	const absolute, relative, largestGap = 2e-5, 2e-4, 2e-4
	switch {
	case machineMetric.MatchString(path):
		return true
	case gapMetric.MatchString(path):
		return repeated < largestGap
	default:
		return math.Abs(repeated-recorded) <= absolute+relative*math.Abs(recorded)
	}
}
