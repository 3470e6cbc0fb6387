package recipe

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A field is one setting within a Settings.
type field struct {
	key   string
	value reflect.Value
}

// A place is where a key's value lies within any Settings.
type place struct {
	key   string
	index []int
}

var places = placesIn(place{}, reflect.TypeFor[Settings]())

func placesIn(section place, t reflect.Type) (list []place) {
	for i := range t.NumField() {
		f := t.Field(i)
		p := place{strings.TrimPrefix(section.key+"."+f.Tag.Get("yaml"), "."), append(slices.Clip(section.index), i)}
		if f.Type.Kind() == reflect.Struct {
			list = append(list, placesIn(p, f.Type)...)
		} else if f.Type.Kind() != reflect.Map && f.Type.Kind() != reflect.Interface { // the tools and Custom, whose keys are not fixed
			list = append(list, p)
		}
	}
	return list
}

func (s *Settings) fields() []field {
	fields := make([]field, len(places))
	for i, p := range places {
		fields[i] = field{p.key, reflect.ValueOf(s).Elem().FieldByIndex(p.index)}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		for _, p := range placesIn(place{key: "tools." + name}, reflect.TypeFor[Tool]()) {
			fields = append(fields, field{p.key, reflect.ValueOf(s.Tools[name]).Elem().FieldByIndex(p.index)})
		}
	}
	return append(fields, s.customFields()...)
}

var (
	toolKey     = regexp.MustCompile(`^tools\.([a-z][a-z0-9_]{0,23})\.(command|url|description|schema)$`)
	builtInTags = []string{"search", "open", "find", "answer", "invalid", "think", "information"}
)

// addTool makes room for a key under tools.
func (s *Settings) addTool(key string) error {
	parts := toolKey.FindStringSubmatch(key)
	if parts == nil {
		return fmt.Errorf("unknown setting %q: a tool has tools.NAME.command, .url, .description and .schema, "+
			"where NAME is up to 24 lower-case letters, digits or underscores, and starts with a letter", key)
	}
	if slices.Contains(builtInTags, parts[1]) {
		return fmt.Errorf("tools.%s has the name of a built-in tag: choose one that is none of %s",
			parts[1], strings.Join(builtInTags, ", "))
	}
	if s.Tools == nil {
		s.Tools = map[string]*Tool{}
	}
	s.Tools[parts[1]] = cmp.Or(s.Tools[parts[1]], &Tool{})
	return nil
}

// Keys lists every setting but the tools' and a method's own.
func Keys() (keys []string) {
	for _, p := range places {
		keys = append(keys, p.key)
	}
	return keys
}

// A Change is a setting whose value differs from an earlier one.
type Change struct{ Key, From, To string }

// Changes lists how s differs from earlier settings.
func (s Settings) Changes(earlier Settings) (changes []Change) {
	values := map[string][2]string{}
	for i, settings := range []Settings{earlier, s} {
		for _, f := range settings.fields() {
			pair := values[f.key]
			pair[i] = fmt.Sprint(f.value)
			values[f.key] = pair
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if pair := values[key]; pair[0] != pair[1] {
			changes = append(changes, Change{key, pair[0], pair[1]})
		}
	}
	return changes
}

func (s *Settings) field(key string) (reflect.Value, error) {
	if strings.HasPrefix(key+".", "tools.") {
		if err := s.addTool(key); err != nil {
			return reflect.Value{}, err
		}
	}
	fields := s.fields()
	if i := slices.IndexFunc(fields, func(f field) bool { return f.key == key }); i >= 0 {
		return fields[i].value, nil
	}
	if inner := firstKeyIn(key); inner != "" {
		return reflect.Value{}, fmt.Errorf("%s is a section: set one of its keys, such as %s", key, inner)
	}
	if err := refuseForeign(key); err != nil {
		return reflect.Value{}, err
	}
	return reflect.Value{}, fmt.Errorf("unknown setting %q; %s", key, hintFor(key, fields))
}

// shorthands are what people guess for the last part of a key, and what they mean.
var shorthands = map[string]string{
	"lr": "optimizer.learning_rate", "r": "lora.rank", "batch_size": "questions", "group_size": "samples",
	"epochs": "steps, or optimizer.epochs for several passes over one step's episodes",
}

func hintFor(unknown string, fields []field) string {
	if meant, isShorthand := shorthands[lastPart(unknown)]; isShorthand {
		return "did you mean " + meant + "?"
	}
	distance := func(f field) int {
		// A key may be right but for its section.
		return min(levenshtein.ComputeDistance(unknown, f.key), 1+levenshtein.ComputeDistance(lastPart(unknown), lastPart(f.key)))
	}
	nearest := slices.MinFunc(fields, func(a, b field) int { return distance(a) - distance(b) })
	if distance(nearest) > (len(lastPart(unknown))+1)/2 {
		return "docs/settings.md lists all that there are"
	}
	return "did you mean " + nearest.key + "?"
}

// firstKeyIn returns "" for a key that is not a section.
func firstKeyIn(section string) string {
	for _, f := range places {
		if strings.HasPrefix(f.key, section+".") {
			return f.key
		}
	}
	return ""
}

func lastPart(key string) string { return key[strings.LastIndex(key, ".")+1:] }
