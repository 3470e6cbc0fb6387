package recipe

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// customSection holds the settings that a method adds.
const customSection = "custom"

func isCustom(key string) bool { return strings.HasPrefix(key, customSection+".") }

func (s *Settings) customFields() (fields []field) {
	if s.Custom == nil {
		return nil
	}
	custom := reflect.ValueOf(s.Custom).Elem()
	for _, p := range placesIn(place{key: customSection}, custom.Type()) {
		fields = append(fields, field{p.key, custom.FieldByIndex(p.index)})
	}
	return fields
}

// checkCustom refuses a Settings.Custom that could not be stored with a run and read back.
func checkCustom(custom any) error {
	if custom == nil {
		return nil
	}
	t := reflect.TypeOf(custom)
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct {
		return errors.New("its Preset must set Custom to a pointer to a struct")
	}
	for f := range t.Elem().Fields() {
		if !f.IsExported() || f.Tag.Get("yaml") == "" || kindNames[f.Type.Kind()] == "" {
			return fmt.Errorf("field Custom.%s must be exported, have a yaml tag, and be a bool, int, float64, string or slice", f.Name)
		}
	}
	return nil
}
