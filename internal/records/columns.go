package records

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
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

func (c columns) String() string { return strings.Join(slices.Sorted(maps.Keys(c)), ", ") }

// with adds columns of text. A name may be a path into one, as for Field.
func (c columns) with(names []string) columns {
	for _, name := range names {
		outer, _, _ := strings.Cut(name, ".")
		for _, column := range []string{columnName(name), columnName(outer)} {
			if column != "" && c[column] == nil {
				c[column] = reflect.TypeFor[string]()
			}
		}
	}
	return c
}

// Field returns a record's field by a column's name, or by such names joined with dots. It is nil if there is none.
func Field(record json.RawMessage, name string) json.RawMessage {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(Literal(record), &fields) // what is no object has no fields
	find := func(name string) json.RawMessage {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if fields[name] == nil && columnName(key) == columnName(name) {
				name = key
			}
		}
		return fields[name]
	}
	outer, inner, isPath := strings.Cut(name, ".")
	if value := find(name); value != nil || !isPath {
		return value
	}
	return Field(find(outer), inner)
}

// ReadLiterals reads the lists and objects that a record has as text where T wants them, as a table's cells are read.
func ReadLiterals[T any](record json.RawMessage) (json.RawMessage, error) {
	if !bytes.Contains(record, []byte(`"[`)) && !bytes.Contains(record, []byte(`"{`)) {
		return record, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(record, &fields); err != nil {
		return nil, err
	}
	wanted := columnsOf(reflect.TypeFor[T]())
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		t := wanted[strings.ToLower(name)]
		if t == nil || t.Kind() != reflect.Slice && t.Kind() != reflect.Struct {
			continue
		}
		fields[name] = Literal(fields[name])
		var text string
		isStillText := json.Unmarshal(fields[name], &text) == nil
		if isStillText && t.Kind() == reflect.Slice && startsAsList(text) && strings.HasSuffix(text, "']") {
			return nil, fmt.Errorf("field %q: %w", name, brokenList(text))
		}
	}
	return json.Marshal(fields)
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
	if startsAsList(cell) {
		return nil, brokenList(cell)
	}
	return cell, nil
}
