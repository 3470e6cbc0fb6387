package recipe

import (
	"bytes"
	"errors"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML returns a config file that holds every setting.
func (s Settings) YAML() ([]byte, error) {
	var document yaml.Node
	document.Kind = yaml.MappingNode
	for _, f := range s.fields() {
		insert(&document, strings.Split(f.key, "."), nodeOf(f.value))
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return text.Bytes(), err
}

// nodeOf takes a value of a setting's type. It quotes all text, since the block scalars that
// YAML would choose lose white space at their ends, and cannot be read if they start with a tab.
func nodeOf(value reflect.Value) *yaml.Node {
	node := &yaml.Node{}
	switch value.Kind() {
	case reflect.String:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value.String()}
	case reflect.Slice:
		node.Kind = yaml.SequenceNode
		for i := range value.Len() {
			node.Content = append(node.Content, nodeOf(value.Index(i)))
		}
	default:
		if err := node.Encode(value.Interface()); err != nil {
			panic(err)
		}
	}
	return node
}

// insert relies on a section's keys coming together.
func insert(mapping *yaml.Node, key []string, value *yaml.Node) {
	n := len(mapping.Content)
	if n == 0 || mapping.Content[n-2].Value != key[0] {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key[0]}, &yaml.Node{Kind: yaml.MappingNode})
	}
	if last := len(mapping.Content) - 1; len(key) == 1 {
		mapping.Content[last] = value
	} else {
		insert(mapping.Content[last], key[1:], value)
	}
}
