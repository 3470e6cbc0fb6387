package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// Text is a field that may be a string or a number, as ids and answers are. A
// number keeps its spelling.
type Text string

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(raw []byte) error {
	if raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9' {
		*t = Text(raw)
		return nil
	}
	return json.Unmarshal(raw, (*string)(t))
}

// Texts is a field that may be one Text or a list of them.
type Texts []Text

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Texts) UnmarshalJSON(raw []byte) error {
	if raw[0] == '[' || raw[0] == 'n' {
		return json.Unmarshal(raw, (*[]Text)(t))
	}
	*t = make(Texts, 1)
	return (*t)[0].UnmarshalJSON(raw)
}

// explainType rewords a type error in the terms of the file, not of Go.
func explainType(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	found, ok := jsonKinds[mismatch.Value]
	if !ok {
		found = strings.TrimPrefix(mismatch.Value, "number ") // one that does not fit
	}
	field := embeddedName.ReplaceAllString(mismatch.Field, "")
	return fmt.Errorf("field %q has %s where %s belongs", field, found, kindOfType(mismatch.Type))
}

// embeddedName matches the Go name of an embedded struct, which no file has.
var embeddedName = regexp.MustCompile(`^\w*[A-Z]\w*\.`)

var jsonKinds = map[string]string{
	"string": "a string",
	"number": "a number",
	"bool":   "true or false",
	"array":  "a list",
	"object": "an object",
}

func kindOfType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}
