package records

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// columns are the fields that a record's type has, by their names in lower case.
type columns map[string]reflect.Type

func columnsOf(t reflect.Type) columns {
	wanted := columns{}
	if t.Kind() != reflect.Struct {
		return wanted
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			name = field.Name
		}
		if field.IsExported() && !field.Anonymous && name != "-" {
			wanted[strings.ToLower(name)] = field.Type
		}
	}
	return wanted
}

// Has returns a test of whether T has a field of some name, in any letter case.
func Has[T any]() func(name string) bool {
	known := columnsOf(reflect.TypeFor[T]())
	return func(name string) bool { return known[strings.ToLower(name)] != nil }
}

// columnName lets a header say "Golden Answers".
func columnName(header string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(header, "-", " ")), "_"))
}

// valueOf reads a table's cell as its field's type asks, so that a passage which looks like a list stays text.
func valueOf(cell string, t reflect.Type) (any, error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind, lower := t.Kind(), strings.ToLower(cell); {
	case kind == reflect.String:
		return cell, nil
	case cell == "":
		return nil, nil
	case kind == reflect.Interface:
		return cell, nil
	case kind == reflect.Bool && (lower == "true" || lower == "false" || cell == "1" || cell == "0"):
		return lower == "true" || cell == "1", nil
	case kind != reflect.Slice && kind != reflect.Struct && kind != reflect.Map && json.Valid([]byte(cell)):
		return json.RawMessage(cell), nil
	}
	if literal, isLiteral := literalToJSON(cell); isLiteral {
		return literal, nil
	}
	opening := strings.ReplaceAll(cell[:min(len(cell), 4)], " ", "")
	if strings.HasPrefix(opening, `["`) || strings.HasPrefix(opening, `['`) {
		return nil, fmt.Errorf("%.40q starts as a list, but is not one in JSON or Python", cell)
	}
	return cell, nil
}
