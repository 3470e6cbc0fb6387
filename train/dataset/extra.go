package dataset

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
)

var isRead = records.Has[row]()

// UnmarshalJSON keeps the fields that no format uses, for a reward of the user's own.
func (r *row) UnmarshalJSON(raw []byte) error {
	type fields row
	read, err := records.ReadLiterals[row](raw)
	if err != nil {
		return err
	}
	err = json.Unmarshal(read, (*fields)(r))
	if err != nil { // text that looks like a list or an object may be mere text
		*r = row{}
		err = json.Unmarshal(raw, (*fields)(r))
	}
	if err != nil {
		if r.Question != "" || nestedRows(raw, nil) == nil {
			return err
		}
		*r = row{} // SQuAD's paragraphs are not MuSiQue's
	}
	r.raw, r.extra = raw, unread(raw, "metadata", "extra_info")
	return nil
}

// unread returns an object's other fields, and those within its sections. It is nil if there are none.
func unread(raw []byte, sections ...string) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(raw, &fields) // what is no object has no fields
	maps.DeleteFunc(fields, func(name string, value json.RawMessage) bool {
		if !slices.Contains(sections, strings.ToLower(name)) {
			return isRead(name) || name == "support_docs"
		}
		if value[0] != '{' {
			return string(value) == "null"
		}
		inner := unread(value)
		fields[name], _ = json.Marshal(inner) // which was JSON already
		return inner == nil
	})
	if len(fields) == 0 {
		return nil
	}
	return fields
}
