package recipe

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
)

func TestTheSettingsPageIsGenerated(t *testing.T) {
	const page = "../../docs/settings.md"
	var defaults [2][]field
	for i, isGPU := range []bool{true, false} {
		s, err := Load(isGPU)
		if err != nil {
			t.Fatal(err)
		}
		s.Tools = map[string]*Tool{"NAME": {}}
		defaults[i] = s.fields()
	}
	meanings, listed := map[string]string{}, 0
	describe(t, meanings, "", reflect.TypeFor[Settings]())
	tables := regexp.MustCompile(`<!-- generated: (.*) -->\n(\|.*\n)*`)
	golden.Check(t, page, tables.ReplaceAllStringFunc(golden.Read(t, page), func(old string) string {
		sections := tables.FindStringSubmatch(old)[1]
		table := "<!-- generated: " + sections + " -->\n| Key | Default | Meaning |\n|---|---|---|\n"
		for i, f := range defaults[0] {
			section, _, isNested := strings.Cut(f.key, ".")
			if !isNested {
				section = "."
			}
			if slices.Contains(strings.Fields(sections), section) {
				values := slices.Compact([]string{shown(f.value), shown(defaults[1][i].value)})
				table, listed = table+fmt.Sprintf("| `%s` | %s | %s |\n", f.key, strings.Join(values, ", "), meanings[f.key]), listed+1
			}
		}
		return table
	}))
	if listed != len(defaults[0]) {
		t.Errorf("the page has room for %d of %d settings: give each section a table", listed, len(defaults[0]))
	}
}

// shown leaves out prompts, and what is empty.
func shown(value reflect.Value) string {
	switch text := fmt.Sprint(value); {
	case value.Kind() == reflect.Slice, text == "", strings.ContainsAny(text, " \n{"):
		return ""
	case value.Kind() == reflect.String:
		return "`" + text + "`"
	default:
		return strings.Replace(text, "e-0", "e-", 1)
	}
}

// describe takes each setting's meaning from the comment after its field.
func describe(t *testing.T, meanings map[string]string, prefix string, section reflect.Type) {
	comments := map[string]string{}
	files, _ := filepath.Glob("../.." + strings.TrimPrefix(section.PkgPath(), "github.com/forage/forage") + "/*.go")
	for _, path := range files {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, isType := node.(*ast.TypeSpec); isType && spec.Name.Name == section.Name() {
				for _, f := range spec.Type.(*ast.StructType).Fields.List {
					comments[f.Names[0].Name] = strings.TrimSpace(f.Comment.Text())
				}
			}
		}
	}
	for f := range section.Fields() {
		switch key := prefix + f.Tag.Get("yaml"); f.Type.Kind() {
		case reflect.Struct:
			describe(t, meanings, key+".", f.Type)
		case reflect.Interface:
		case reflect.Map:
			describe(t, meanings, key+".NAME.", reflect.TypeFor[Tool]())
		default:
			if meanings[key] = comments[f.Name]; meanings[key] == "" {
				t.Errorf("%s has no comment to say what it means", key)
			}
		}
	}
}
