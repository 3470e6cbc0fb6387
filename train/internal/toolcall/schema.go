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
	faults, err := s.faultsOf(arguments)
	if err != nil || faults == nil {
		return err
	}
	// The library finds faults in no fixed order, and an episode must repeat.
	var causes []string
	for _, fault := range faults {
		if extra, isExtra := fault.ErrorKind.(*kind.AdditionalProperties); isExtra {
			slices.Sort(extra.Properties)
		}
		causes = append(causes, fault.Error())
	}
	slices.Sort(causes)
	return fmt.Errorf("the arguments do not fit the schema: %s", strings.Join(causes, "; "))
}

func (s Schema) faultsOf(arguments []byte) ([]*jsonschema.ValidationError, error) {
	compiled, err := s.compile()
	if err != nil {
		return nil, err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(arguments))
	if err != nil {
		return nil, err
	}
	if broken, isBroken := errors.AsType[*jsonschema.ValidationError](compiled.Validate(value)); isBroken {
		return leavesOf(broken), nil
	}
	return nil, nil
}

func leavesOf(broken *jsonschema.ValidationError) (leaves []*jsonschema.ValidationError) {
	if len(broken.Causes) == 0 {
		return []*jsonschema.ValidationError{broken}
	}
	for _, cause := range broken.Causes {
		leaves = append(leaves, leavesOf(cause)...)
	}
	return leaves
}

// pythonValues are as a chat template prints them.
var pythonValues = map[string]string{"True": "true", "False": "false", "None": "null"}

// valueOf reads a value that was written with no type. Where the schema would take it both as text and as JSON,
// a number or a truth value is text, and a list, an object or null is not.
func (s Schema) valueOf(name, written string) json.RawMessage {
	asText, _ := json.Marshal(written) // of a string
	asJSON := []byte(cmp.Or(pythonValues[strings.TrimSpace(written)], strings.TrimSpace(written)))
	switch {
	case !json.Valid(asJSON) || !s.allows(name, asJSON):
		return asText
	case s.allows(name, asText) && !bytes.ContainsAny(asJSON[:1], "[{n"):
		return asText
	}
	return asJSON
}

// allows looks at one argument alone.
func (s Schema) allows(name string, value json.RawMessage) bool {
	arguments, _ := json.Marshal(map[string]json.RawMessage{name: value}) // which is JSON
	broken, err := s.faultsOf(arguments)
	isOfTheValue := func(fault *jsonschema.ValidationError) bool { return len(fault.InstanceLocation) > 0 }
	return err == nil && !slices.ContainsFunc(broken, isOfTheValue)
}
