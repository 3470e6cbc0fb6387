package recipe

import (
	"slices"

	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// RestoreBuiltInRewards takes a saved attempt's rewards back to those that a hook was shown. A hook may have added to any part,
// so the terms that need no model are computed again. Those of a judge and of self-play are kept.
func (s Settings) RestoreBuiltInRewards(a *rollout.Attempt) {
	var kept []string
	if s.Reward.Judge != (Judged{}) {
		kept = append(kept, string(judge.Thinking), string(judge.Query), string(judge.Answer), bonusPart)
	}
	if s.Needs().SelfPlay {
		kept = append(kept, "base", "over_opening")
	}
	keep := func(parts []rollout.Part) []rollout.Part {
		return slices.DeleteFunc(slices.Clone(parts), func(p rollout.Part) bool { return !slices.Contains(kept, p.Name) })
	}
	judged, turns := keep(a.Reward), a.Turns()
	judgedTurns := make([][]rollout.Part, len(turns))
	a.Reward = nil
	for i, turn := range turns {
		judgedTurns[i] = keep(turn.Parts)
		turn.Reward, turn.Parts = 0, nil
	}
	s.Reward.score(a)
	a.Reward = append(a.Reward, judged...)
	for i, turn := range turns {
		turn.Earn(judgedTurns[i]...)
	}
}
