package main

import (
	"archive/zip"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"

	"github.com/forage/forage/internal/golden"
)

const module = "github.com/forage/forage"

// TestPromisesOfTheGoAPI compares today's packages with the first release's, and lists what has been added since.
func TestPromisesOfTheGoAPI(t *testing.T) {
	released, current := readReleasedAPI(t), loadCurrentAPI(t)
	releasedLines := listAPI(released)
	addedLines := strings.Split(golden.Read(t, "testdata/promised/go.list"), "\n")
	undoMoves(current, slices.Concat(releasedLines, addedLines))
	currentLines := listAPI(current)

	report := apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: released}, &apidiff.Module{Path: module, Packages: current})
	for _, change := range report.Changes {
		if !change.Compatible {
			t.Errorf("this breaks the released API: %s", change.Message)
		}
	}
	// apidiff ignores struct tags, which hold the names in JSON and YAML.
	for _, line := range releasedLines {
		if strings.Contains(line, ": field ") && !slices.Contains(currentLines, line) {
			t.Errorf("this field is gone, or its type or tag has changed: %s", line)
		}
	}
	if t.Failed() {
		return // or make generate would list a broken declaration as an addition
	}
	checkPromises(t, "go.list", slices.DeleteFunc(currentLines, func(line string) bool { return slices.Contains(releasedLines, line) }))
}

func readReleasedAPI(t *testing.T) (packages []*types.Package) {
	archive, err := zip.OpenReader("testdata/released/api.zip")
	check(t, err)
	defer archive.Close()
	files, imports := token.NewFileSet(), map[string]*types.Package{}
	for _, file := range archive.File {
		data, err := file.Open()
		check(t, err)
		p, err := gcexportdata.Read(data, files, imports, module+"/"+file.Name)
		check(t, err)
		check(t, data.Close())
		packages = append(packages, p)
	}
	return packages
}

// loadCurrentAPI reads the compiler's export data for every package that another module can import.
func loadCurrentAPI(t *testing.T) (packages []*types.Package) {
	listing := output(t, "go", "list", "-export", "-f", "{{.Name}}\t{{.ImportPath}}\t{{.Dir}}\t{{.Export}}",
		module+"/kernels/...", module+"/model/...", module+"/search/...", module+"/tokenize/...", module+"/train/...")
	exports := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for line := range strings.Lines(listing) {
		columns := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		name, path, dir, export := columns[0], columns[1], columns[2], columns[3]
		_, err := os.ReadDir(dir) // lets the test cache see a change to the package
		check(t, err)
		if name == "main" || isInternal(path) || export == "" {
			continue
		}
		exports[path] = export
		p, err := compiled.Import(path)
		check(t, err)
		packages = append(packages, p)
	}
	return packages
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

var typeDefinition = regexp.MustCompile(`^(\S+): type (\w+)(\[| [^=])`)

// undoMoves gives each type behind an alias the name under which it was promised. apidiff knows a type by its
// package and name, so it would report a move to another package as a change to every use of the type.
func undoMoves(packages []*types.Package, promised []string) {
	named := map[*types.Named]bool{}
	rename := func(p *types.Package, name string) {
		target := typeBehind(p, name)
		if target != nil && !named[target] {
			named[target] = true
			*target.Obj() = *types.NewTypeName(token.NoPos, p, name, target)
		}
	}
	for _, line := range promised {
		definition := typeDefinition.FindStringSubmatch(line)
		for _, p := range packages {
			if definition != nil && shortPath(p) == definition[1] {
				rename(p, definition[2])
			}
		}
	}
	// A new alias of an internal type promises that type's fields and methods.
	for _, p := range packages {
		for _, name := range exportedNames(p) {
			if target := typeBehind(p, name); target != nil && isInternal(target.Obj().Pkg().Path()) {
				rename(p, name)
			}
		}
	}
}

// typeBehind returns nil unless the name stands for a type that this module defines.
func typeBehind(p *types.Package, name string) *types.Named {
	object, isType := p.Scope().Lookup(name).(*types.TypeName)
	if !isType {
		return nil
	}
	target, isNamed := types.Unalias(object.Type()).(*types.Named)
	if !isNamed || target.Obj().Pkg() == nil || !strings.HasPrefix(target.Obj().Pkg().Path(), module+"/") {
		return nil
	}
	if target.TypeArgs().Len() > 0 && object.Type().(*types.Alias).TypeParams().Len() == 0 {
		return nil // one instance of a generic type
	}
	return target.Origin()
}
