// Package internal holds the test of how the module's packages may import one another.
package internal

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/forage/forage/"

// layers lists what lies just beneath each folder. A package belongs to the nearest folder named here.
var layers = map[string][]string{
	"train/recipe":    {"train"},
	"train":           {"train/credit", "train/reward"},
	"train/credit":    {"train/rollout"},
	"train/reward":    {"train/rollout"},
	"train/rollout":   {"train/dataset", "model/lm", "search"},
	"train/dataset":   {"search"},
	"model":           {"model/lm", "kernels", "tokenize"},
	"model/lm":        {},
	"kernels":         {"model/lm", "internal/ops"},
	"tokenize":        {"model/lm"},
	"search":          {},
	"search/bm25":     {"search"},
	"search/remote":   {"search"},
	"search/web":      {"search"},
	"internal/ops":    {"internal/device"},
	"internal/device": {},
}

// owners names the one folder that may import each native or heavy dependency.
var owners = map[string]string{
	"github.com/gomlx/go-xla": "internal/device",
	"github.com/blevesearch":  "search/bm25",
	"github.com/daulet":       "tokenize",
}

type listed struct {
	ImportPath, Dir         string
	Standard                bool
	Imports, Deps, CgoFiles []string
}

func TestImportsPointOneWay(t *testing.T) {
	packages := list(t)
	for path, p := range packages {
		if !strings.HasPrefix(path, module) {
			continue
		}
		// Reading the folder lets the test cache see a change to it.
		if _, err := os.ReadDir(p.Dir); err != nil {
			t.Fatal(err)
		}
		for dependency, owner := range owners {
			if !within(path, module+owner) && slices.ContainsFunc(p.Imports, func(i string) bool { return within(i, dependency) }) {
				t.Errorf("%s imports %s, which only %s may", path, dependency, owner)
			}
		}
		for _, reached := range append(p.Deps, path) {
			if from, to := layerOf(path), layerOf(reached); from != "" && to != "" && !isBeneath(to, from) {
				t.Errorf("%s reaches %s, which is not beneath it", path, reached)
			}
			isPure := within(path, module+"train") || within(path, module+"model/lm") || within(path, module+"model/remote")
			if r := packages[reached]; isPure && !r.Standard && len(r.CgoFiles) > 0 {
				t.Errorf("%s reaches cgo, in %s", path, reached)
			}
		}
	}
}

func list(t *testing.T) map[string]listed {
	command := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json=ImportPath,Dir,Standard,Imports,Deps,CgoFiles", module+"...")
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=1"), t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string]listed{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages[p.ImportPath] = p
	}
	for folder := range layers {
		if _, found := packages[module+folder]; !found {
			t.Fatalf("there is no package %s", folder)
		}
	}
	return packages
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func layerOf(path string) (layer string) {
	for folder := range layers {
		if within(path, module+folder) && len(folder) > len(layer) {
			layer = folder
		}
	}
	return layer
}

func isBeneath(lower, upper string) bool {
	return lower == upper || slices.ContainsFunc(layers[upper], func(next string) bool { return isBeneath(lower, next) })
}
