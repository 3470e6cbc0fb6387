// Package internal holds the tests of the module's structure: how its packages may import one another, and how its code is written.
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
	"train/run/demo":          {"train/run/local"},
	"train/run/local":         {"train/run", "train/dataset/audit", "model", "search/bm25", "search/remote", "search/web"},
	"train/run":               {"train/recipe"},
	"train/recipe":            {"train"},
	"train":                   {"train/credit", "train/reward"},
	"train/credit":            {"train/rollout"},
	"train/reward":            {"train/rollout"},
	"train/rollout":           {"train/dataset", "train/internal/thought", "train/internal/toolcall", "search"},
	"train/internal/toolcall": {},
	"train/internal/thought":  {"model/lm"},
	"train/dataset/audit":     {"train/internal/coverage"},
	"train/internal/coverage": {"train/reward"},
	"train/dataset":           {"search"},
	"model":                   {"model/lm", "kernels", "tokenize"},
	"model/lm":                {},
	"kernels":                 {"model/lm", "internal/ops"},
	"tokenize":                {"model/lm"},
	"search":                  {},
	"search/bm25":             {"search"},
	"search/remote":           {"search"},
	"search/web":              {"search"},
	"internal/ops":            {"internal/device"},
	"internal/device":         {},
}

// owners names the one folder that may import each native or heavy dependency.
var owners = map[string]string{
	"github.com/gomlx/go-xla": "internal/device",
	"github.com/blevesearch":  "search/bm25",
	"github.com/klippa-app":   "internal/documents",
	"github.com/daulet":       "tokenize",
	"github.com/urfave/cli":   "cmd",
}

// wiring is what the command reaches only through train/run and train/run/local.
var wiring = []string{"internal/rundir", "model/remote", "search/web", "train/guard", "train/hook", "train/judge", "tokenize", "kernels"}

// isPure reports whether a package must build without cgo.
func isPure(path string) bool {
	isOnADevice := within(path, module+"train/run/local") || within(path, module+"train/run/demo")
	return within(path, module+"train") && !isOnADevice || within(path, module+"model/lm") || within(path, module+"model/remote")
}

type listed struct {
	ImportPath, Dir           string
	Standard                  bool
	Imports, Deps, CgoFiles   []string
	TestImports, XTestImports []string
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
		for _, imported := range p.Imports {
			if within(path, module+"cmd") && slices.Contains(wiring, strings.TrimPrefix(imported, module)) {
				t.Errorf("%s imports %s: move that work into the library", path, imported)
			}
			isDouble := within(imported, module+"internal/doubles") || imported == module+"train/internal/scripted"
			if isDouble && path != module+"model/internal/gpucheck" { // which is rehearsed on a CPU
				t.Errorf("%s imports %s, which is for tests", path, imported)
			}
		}
		for _, reached := range slices.Concat(p.Deps, p.TestImports, p.XTestImports) {
			isAbove := strings.HasPrefix(reached, module) && !within(reached, module+"internal") && reached != module+"third_party"
			if within(path, module+"internal") && isAbove {
				t.Errorf("%s reaches %s, and internal may import nothing above it", path, reached)
			}
		}
		for _, reached := range append(p.Deps, path) {
			if from, to := layerOf(path), layerOf(reached); from != "" && to != "" && !isBeneath(to, from) {
				t.Errorf("%s reaches %s, which is not beneath it", path, reached)
			}
			if r := packages[reached]; isPure(path) && !r.Standard && len(r.CgoFiles) > 0 {
				t.Errorf("%s reaches cgo, in %s", path, reached)
			}
		}
	}
}

func list(t *testing.T) map[string]listed {
	const fields = "-json=ImportPath,Dir,Standard,Imports,Deps,CgoFiles,TestImports,XTestImports"
	command := exec.CommandContext(t.Context(), "go", "list", "-deps", fields, module+"...")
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
