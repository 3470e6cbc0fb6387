package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Extra holds more fields for each request to a server, as the text of a JSON object. It may be empty.
type Extra string

// UnmarshalYAML also takes the fields as a mapping, as one would write them in a config.
func (e *Extra) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return node.Decode((*string)(e))
	}
	var fields map[string]any
	if err := node.Decode(&fields); err != nil {
		return err
	}
	text, err := json.Marshal(fields)
	*e = Extra(text)
	return err
}

// Fields decodes the object.
func (e Extra) Fields() (fields map[string]any, err error) {
	if e == "" {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(string(e)))
	decoder.UseNumber()
	if !json.Valid([]byte(e)) || decoder.Decode(&fields) != nil {
		return nil, errors.New(`must be a JSON object, such as {"reasoning_effort": "low"}`)
	}
	for _, own := range []string{"model", "messages", "stream"} {
		if _, isSet := fields[own]; isSet {
			return nil, fmt.Errorf("must not hold %q, which Forage decides", own)
		}
	}
	return fields, nil
}
