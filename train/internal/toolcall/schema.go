package toolcall

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// A Schema is the JSON Schema of a tool's arguments, as text.
type Schema string

// Validate refuses a schema that is wrong, or that is not of an object.
func (s Schema) Validate() error {
	_, err := s.compile()
	return err
}

func (s Schema) compile() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(s)))
	if err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	if fields, _ := document.(map[string]any); fields["type"] != "object" {
		return nil, errors.New(`must have "type": "object", with the arguments as its "properties"`)
	}
	const name = "tool:arguments"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the model is shown only this text, so it may refer to no other
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, fmt.Errorf("is no JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return compiled, nil
}

// Check tells the model how its arguments break the schema.
func (s Schema) Check(arguments []byte) error {
	compiled, err := s.compile()
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(arguments))
	if err != nil {
		return err
	}
	broken, isBroken := errors.AsType[*jsonschema.ValidationError](compiled.Validate(value))
	if !isBroken {
		return nil
	}
	return fmt.Errorf("the arguments do not fit the schema: %s", strings.Join(causesOf(broken), "; "))
}

// causesOf sorts them, since the library finds them in no fixed order and an episode must repeat.
func causesOf(broken *jsonschema.ValidationError) (causes []string) {
	if len(broken.Causes) == 0 {
		if extra, isExtra := broken.ErrorKind.(*kind.AdditionalProperties); isExtra {
			slices.Sort(extra.Properties)
		}
		return []string{broken.Error()}
	}
	for _, cause := range broken.Causes {
		causes = append(causes, causesOf(cause)...)
	}
	slices.Sort(causes)
	return causes
}

// pythonValues are as a chat template prints them.
var pythonValues = map[string]string{"True": "true", "False": "false", "None": "null"}

// valueOf reads a value that was written with no type. It is text if the schema takes text there, or if it is no JSON.
func (s Schema) valueOf(name, written string) json.RawMessage {
	var schema struct {
		Properties map[string]struct{ Type, AnyOf, OneOf, Enum json.RawMessage }
	}
	_ = json.Unmarshal([]byte(s), &schema) // of an unknown tool, which is refused later
	p := schema.Properties[name]
	takesText := bytes.Contains(slices.Concat(p.Type, p.AnyOf, p.OneOf), []byte(`"string"`)) || bytes.Contains(p.Enum, []byte(`"`))
	value := cmp.Or(pythonValues[strings.TrimSpace(written)], written)
	if !takesText && json.Valid([]byte(value)) {
		return json.RawMessage(value)
	}
	text, _ := json.Marshal(written) // of a string
	return text
}
