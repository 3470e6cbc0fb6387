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
	onGPU, onCPU := defaultFields(t, true), defaultFields(t, false)
	meanings := map[string]string{}
	describe(t, meanings, "", reflect.TypeFor[Settings]())
	listed := 0
	checkTables(t, "../../docs/settings.md", func(sections string) string {
		table := "| Key | Default | Meaning |\n|---|---|---|\n"
		for i, f := range onGPU {
			section, _, isNested := strings.Cut(f.key, ".")
			if !isNested {
				section = "."
			}
			if slices.Contains(strings.Fields(sections), section) {
				values := slices.Compact([]string{shown(f.value), shown(onCPU[i].value)})
				table += fmt.Sprintf("| `%s` | %s | %s |\n", f.key, strings.Join(values, ", "), meanings[f.key])
				listed++
			}
		}
		return table
	})
	if listed != len(onGPU) {
		t.Errorf("the page has room for %d of %d settings: give each section a table", listed, len(onGPU))
	}
}

// checkTables checks, or writes, the table that follows each <!-- generated: SUBJECT --> of a page.
func checkTables(t *testing.T, page string, tableOf func(subject string) string) {
	tables := regexp.MustCompile(`<!-- generated: (.*) -->\n(\|.*\n)*`)
	golden.Check(t, page, tables.ReplaceAllStringFunc(golden.Read(t, page), func(old string) string {
		subject := tables.FindStringSubmatch(old)[1]
		return "<!-- generated: " + subject + " -->\n" + tableOf(subject)
	}))
}

func defaultFields(t *testing.T, isGPU bool) []field {
	s, err := Load(isGPU)
	if err != nil {
		t.Fatal(err)
	}
	s.Tools = map[string]*Tool{"NAME": {}}
	return s.fields()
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

// sentences matches text that starts with a capital, which may open a link, and ends with a full stop.
var sentences = regexp.MustCompile(`^\[?\p{Lu}.*\.$`)

// describe takes each setting's meaning from the comment above its field.
func describe(t *testing.T, meanings map[string]string, prefix string, section reflect.Type) {
	comments := fieldComments(t, section)
	for f := range section.Fields() {
		switch key := prefix + f.Tag.Get("yaml"); f.Type.Kind() {
		case reflect.Struct:
			describe(t, meanings, key+".", f.Type)
		case reflect.Interface:
		case reflect.Map:
			describe(t, meanings, key+".NAME.", reflect.TypeFor[Tool]())
		default:
			meanings[key] = comments[f.Name]
			if !sentences.MatchString(meanings[key]) {
				t.Errorf("%s needs a comment above its field that starts with a capital and ends with a full stop, and has %q",
					key, meanings[key])
			}
		}
	}
}

// fieldComments returns the doc comment of each field of a struct, as one line.
func fieldComments(t *testing.T, section reflect.Type) map[string]string {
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
					comments[f.Names[0].Name] = strings.Join(strings.Fields(f.Doc.Text()), " ")
				}
			}
		}
	}
	return comments
}
