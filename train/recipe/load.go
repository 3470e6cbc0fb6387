package recipe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Override is one setting's value, and where the user wrote it.
type Override struct {
	key, origin string
	file        string // if it stands in one
	value       *yaml.Node
	isTyped     bool // after --set, so that the value is text until the setting's type is known
}

// Load applies the overrides, in order, to the device's defaults and the preset of the recipe that they choose.
func Load(gpu bool, overrides ...Override) (Settings, error) {
	s := defaults(gpu)
	if err := s.apply(Within(overrides, "recipe")); err != nil {
		return s, err
	}
	_ = s.apply(Within(overrides, "sampler.urls")) // a mistake in which is reported below, with all others
	m, err := s.method()
	if err != nil {
		return s, err
	}
	hasServers := len(s.Sampler.URLs) > 0
	s = m.defaults(gpu)
	if hasServers { // which have GPUs, whatever this machine has
		s.Episode = m.defaults(true).Episode
	}
	if err := s.apply(withLossDefaults(overrides)); err != nil {
		return s, err
	}
	s.fitPromptsToProtocol()
	return s, s.Validate()
}

// Set makes an override of a key and a value of its type.
func Set(key string, value any) Override {
	return Override{key: key, origin: "the command line", value: nodeOf(reflect.ValueOf(value))}
}

// ParseSet reads "key=value". Text is taken as it is, unless it is in double quotes, which allow \n.
func ParseSet(text string) (Override, error) {
	key, value, found := strings.Cut(text, "=")
	if !found {
		return Override{}, fmt.Errorf("--set %s: write key=value", text)
	}
	o := Set(strings.TrimSpace(key), value)
	o.origin = "--set " + text
	o.isTyped = true
	if isCustom(o.key) { // which only Load can check, since it knows the method
		return o, nil
	}
	target, err := new(Settings).field(o.key)
	if err == nil {
		_, err = o.valueFor(target)
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", o.origin, err)
	}
	return o, nil
}

func (o Override) valueFor(target reflect.Value) (*yaml.Node, error) {
	isPlainText := target.Kind() == reflect.String && !strings.HasPrefix(o.value.Value, `"`)
	if !o.isTyped || isPlainText {
		return o.value, nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(o.value.Value), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return o.value, nil
	}
	return document.Content[0], nil
}

// ParseArgs reads a command line of which each argument is either KEY=VALUE or the name of a YAML file.
func ParseArgs(args []string) (overrides []Override, err error) {
	for _, arg := range args {
		var more []Override
		if strings.Contains(arg, "=") {
			more = make([]Override, 1)
			more[0], err = ParseSet(arg)
		} else {
			more, err = ReadConfig(arg)
		}
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, more...)
	}
	return overrides, nil
}

// ReadConfig reads a YAML file. Keys may be nested, or joined by dots.
func ReadConfig(path string) ([]Override, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for _, node := range []*yaml.Node{&document, &second} {
		if err := decoder.Decode(node); err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(second.Content) > 0 && !isNull(second.Content[0]) {
		return nil, fmt.Errorf("%s:%d: expected one YAML document, and another starts here: remove the ---", path, second.Line)
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s:%d: expected lines of key: value", path, document.Content[0].Line)
	}
	overrides := flatten(path, "", document.Content[0])
	for i, o := range overrides {
		if first := slices.IndexFunc(overrides, func(other Override) bool { return other.key == o.key }); first < i {
			return nil, fmt.Errorf("%s: %s is already set at %s: remove one of the two", o.origin, o.key, overrides[first].origin)
		}
	}
	return overrides, nil
}

// renamed lets a stored config be read whose keys have since changed.
var renamed = map[string]string{
	"budget": "token_budget", "chat.correction": "chat.correction_prompt", "retriever.cache": "retriever.cached_queries",
	"episode.snippet_length": "episode.snippet_bytes", "selfplay.seeds_a_task": "selfplay.seeds_per_task",
	"guard.drop": "guard.max_drop", "guard.gap": "guard.max_gap", "guard.least_entropy": "guard.min_entropy",
	"synth.questions.rollouts": "synth.questions.samples", "synth.simulator.rollouts": "synth.simulator.samples",
}

func flatten(path, prefix string, mapping *yaml.Node) (overrides []Override) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := prefix+pair[0].Value, pair[1]
		key = cmp.Or(renamed[key], key)
		if isSection(key, value) {
			overrides = append(overrides, flatten(path, key+".", value)...)
		} else {
			overrides = append(overrides, Override{key: key, origin: fmt.Sprintf("%s:%d", path, pair[0].Line), file: path, value: value})
		}
	}
	return overrides
}

// isSection reports whether a key's value holds further keys. That includes a misspelt section or
// another trainer's, whose keys give the best hint. verl's data is a section, where ours is a setting.
func isSection(key string, value *yaml.Node) bool {
	isMapping := value.Kind == yaml.MappingNode
	if firstKeyIn(key) != "" {
		return isMapping || isNull(value)
	}
	if !isMapping || len(value.Content) == 0 {
		return false
	}
	_, unknown := new(Settings).field(key)
	return unknown != nil || slices.Contains(verlSections, key)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// Overrides returns what would give any other settings these values.
func (s Settings) Overrides() (all []Override) {
	for _, f := range s.fields() {
		all = append(all, Set(f.key, f.value.Interface()))
	}
	return all
}

// Within keeps the overrides whose keys are among these, or in one of these sections.
func Within(overrides []Override, sections ...string) []Override {
	return slices.DeleteFunc(slices.Clone(overrides), func(o Override) bool {
		section, _, _ := strings.Cut(o.key, ".")
		return !slices.Contains(sections, section) && !slices.Contains(sections, o.key)
	})
}

// apply reports every override that is wrong, since a config from another trainer has many.
func (s *Settings) apply(overrides []Override) error {
	var mistakes []error
	for _, o := range overrides {
		target, err := s.field(o.key)
		if err == nil {
			err = decode(o, target)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", o.origin, err))
		}
	}
	return errors.Join(mistakes...)
}

// kindNames says what a setting of each type takes.
var kindNames = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Uint64: "a whole number",
	reflect.Float64: "a number", reflect.String: "text", reflect.Slice: "a list, such as [a, b]",
}

func decode(o Override, target reflect.Value) error {
	value, err := o.valueFor(target)
	if err != nil {
		return err
	}
	isMissing := isNull(value)
	isFraction := value.ShortTag() == "!!float"
	if target.Kind() == reflect.Slice && value.Kind == yaml.ScalarNode && value.Value != "" {
		value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}}
	}
	// YAML would let both pass: the one by changing nothing, the other by rounding.
	if isMissing || isFraction && (target.CanInt() || target.CanUint()) || value.Decode(target.Addr().Interface()) != nil {
		return fmt.Errorf("%s must be %s", o.key, kindNames[target.Kind()])
	}
	if target.Kind() == reflect.Slice && target.Len() == 0 {
		target.SetZero()
	}
	return nil
}
