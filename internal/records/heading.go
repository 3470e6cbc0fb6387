package records

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// A heading says what the cells of a table's rows are.
type heading struct {
	header     []string
	separator  rune
	wanted     columns
	allColumns bool
}

func (h heading) record(cells []string) (_ json.RawMessage, err error) {
	named := len(h.header)
	for h.header[named-1] == "" {
		named--
	}
	if len(cells) < named || filled(cells[named:]) > 0 {
		return nil, badRow{fmt.Errorf("the row has %d cells, and the header %d; a cell that holds %q must be in quotes",
			len(cells), named, h.separator)}
	}
	record := map[string]any{}
	for i, name := range h.header[:named] {
		fieldType := h.wanted[name]
		if fieldType == nil && h.allColumns && name != "" {
			fieldType = reflect.TypeFor[string]()
		}
		if fieldType == nil {
			continue
		}
		if !utf8.ValidString(cells[i]) {
			return nil, badRow{errNotUTF8}
		}
		if record[name], err = valueOf(strings.TrimSpace(cells[i]), fieldType); err != nil {
			return nil, badRow{fmt.Errorf("column %q: %w", name, err)}
		}
	}
	return json.Marshal(record)
}
