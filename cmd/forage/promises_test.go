package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/train/recipe"
)

// TestPromisesAreKept lets make generate add to the listing, and never take from it.
func TestPromisesAreKept(t *testing.T) {
	const listing = "testdata/promised.list"
	lines := slices.Concat(listFlags("forage", newApp().Commands), listAPI(t, "../.."))
	for _, key := range recipe.Keys() {
		lines = append(lines, "setting "+key)
	}
	slices.Sort(lines)
	offered := strings.Join(lines, "\n") + "\n"
	if broken := golden.Missing(golden.Read(t, listing), offered); len(broken) > 0 {
		t.Fatalf("these were promised, and are gone or have changed:\n%s", strings.Join(broken, "\n"))
	}
	golden.Check(t, listing, offered)
}

func listFlags(parent string, commands []*cli.Command) (lines []string) {
	for _, command := range commands {
		name := parent + " " + command.Name
		lines = append(append(lines, name), listFlags(name, command.Subcommands)...)
		for _, flag := range command.Flags {
			lines = append(lines, name+" --"+flag.Names()[0])
		}
	}
	return lines
}

func listAPI(t *testing.T, root string) (lines []string) {
	for _, top := range []string{"kernels", "model", "search", "tokenize", "train"} {
		check(t, filepath.WalkDir(filepath.Join(root, top), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "internal":
				return fs.SkipDir
			case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				return err
			}
			for _, export := range listExports(file) {
				lines = append(lines, fmt.Sprintf("go %s: %s", strings.TrimPrefix(filepath.Dir(path), root+"/"), export))
			}
			return nil
		}))
	}
	return lines
}

func listExports(file *ast.File) (lines []string) {
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if receiver := typesOf(d.Recv); d.Name.IsExported() && (d.Recv == nil || ast.IsExported(strings.Trim(receiver, "(*)"))) {
				lines = append(lines, "func "+receiver+d.Name.Name+spell(d.Type))
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if s, isType := spec.(*ast.TypeSpec); isType && s.Name.IsExported() {
					lines = append(lines, listType(s)...)
				} else if s, isValue := spec.(*ast.ValueSpec); isValue {
					for _, name := range s.Names {
						if name.IsExported() {
							lines = append(lines, d.Tok.String()+" "+name.Name)
						}
					}
				}
			}
		}
	}
	return lines
}

// listType gives a struct a line for each field, so that it can gain more. An interface cannot.
func listType(s *ast.TypeSpec) []string {
	structure, isStruct := s.Type.(*ast.StructType)
	if !isStruct {
		return []string{"type " + s.Name.Name + " " + spell(s.Type)}
	}
	lines := []string{"type " + s.Name.Name + " struct"}
	for _, f := range structure.Fields.List {
		kind := spell(f.Type)
		if f.Tag != nil {
			kind += " " + f.Tag.Value
		}
		if embedded := strings.Fields(kind)[0]; f.Names == nil && ast.IsExported(embedded[strings.LastIndexAny(embedded, "*.")+1:]) {
			lines = append(lines, "field "+s.Name.Name+" embeds "+kind)
		}
		for _, name := range f.Names {
			if name.IsExported() {
				lines = append(lines, "field "+s.Name.Name+"."+name.Name+" "+kind)
			}
		}
	}
	return lines
}

// spell leaves out the names of a function's parameters, which may change.
func spell(kind ast.Expr) string {
	if f, isFunc := kind.(*ast.FuncType); isFunc {
		return strings.TrimSpace(typesOf(f.Params) + " " + typesOf(f.Results))
	}
	return types.ExprString(kind)
}

func typesOf(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var kinds []string
	for _, f := range list.List {
		kinds = append(kinds, slices.Repeat([]string{spell(f.Type)}, max(len(f.Names), 1))...)
	}
	return "(" + strings.Join(kinds, ", ") + ")"
}
