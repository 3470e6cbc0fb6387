package recipe

import (
	"slices"

	"github.com/forage/forage/model/lm"
)

// lossDefaults has the settings that a kind of loss changes, over those of the method.
var lossDefaults = map[string][]Override{
	"dppo":  {Set("loss.ratio_cap", 20)},
	lm.GSPO: {Set("loss.clip_low", 3e-4), Set("loss.clip_high", 4e-4)},
}

// withLossDefaults puts the defaults of the chosen loss before the overrides. A config that names another loss, as that of a run
// being forked does, gave those settings for that one, so they are left out.
func withLossDefaults(overrides []Override) []Override {
	kinds := Within(overrides, "loss.kind")
	if len(kinds) == 0 {
		return overrides
	}
	chosen := kinds[len(kinds)-1].value.Value
	overrides = slices.Clone(overrides)
	for _, other := range kinds {
		if other.file == "" || other.value.Value == chosen {
			continue
		}
		differing := slices.Concat(lossDefaults[other.value.Value], lossDefaults[chosen])
		overrides = slices.DeleteFunc(overrides, func(o Override) bool { return o.file == other.file && len(Within(differing, o.key)) > 0 })
	}
	return slices.Concat(lossDefaults[chosen], overrides)
}
