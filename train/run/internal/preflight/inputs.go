// Package preflight holds the checks that a run and a dry run share.
package preflight

import (
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/recipe"
)

// ErrNoModel is for settings that name none.
var ErrNoModel = usage.Errorf("--model is required, or the setting model: a hub name, a checkpoint's folder or a run")

// CheckInputsNamed refuses a new run whose settings lack an input that its method needs, or name one that it would ignore.
func CheckInputsNamed(s recipe.Settings) error {
	switch needs := s.Needs(); {
	case s.Model == "":
		return ErrNoModel
	case needs.SelfPlay && !needs.Questions && (s.Index == "" || len(s.Data) > 0):
		return usage.Errorf("%s writes its own questions: give --index, and no --data", s.Recipe)
	case needs.Simulator && !needs.Corpus && s.Index != "":
		return usage.Errorf("%s searches a simulator, and would not use --index: keep that for eval", s.Recipe)
	case (needs.Questions || needs.Demonstrations) && len(s.Data) == 0:
		return usage.Errorf("--data is required, or the setting data: the files to train on")
	}
	return nil
}
