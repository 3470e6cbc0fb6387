package view

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A played question is what the page shows at once: one group, or SLATE's groups and their trunk.
type played []rollout.Episode

func questionsOf(episodes []rollout.Episode) (questions []played) {
	for i, e := range episodes {
		if startsQuestion(episodes, i) {
			questions = append(questions, nil)
		}
		questions[len(questions)-1] = append(questions[len(questions)-1], e)
	}
	return questions
}

func startsQuestion(episodes []rollout.Episode, i int) bool {
	return i == 0 || episodes[i].Group != episodes[i-1].Group && episodes[i-1].Role != rollout.Candidate
}

// A describer turns one run's episodes into what the page shows.
type describer struct {
	speller
	match reward.Match
}

func (d describer) outcomeOf(e rollout.Episode) string {
	switch {
	case e.Failure != "":
		return "failed"
	case len(e.Turns) == 0 || e.Turns[len(e.Turns)-1].Tool != rollout.Answer:
		return "unanswered"
	case e.Role == rollout.Proposer:
		return "proposed"
	case d.match.ExactMatch(e.Answer, e.Gold) == 1:
		return "right"
	}
	return "wrong"
}

// outcomes lists those of the episodes, and "mixed" if some are right and some not.
func (d describer) outcomes(q played) (list []string) {
	for _, e := range q {
		if outcome := d.outcomeOf(e); !slices.Contains(list, outcome) && (e.Role != rollout.Candidate || outcome != "unanswered") {
			list = append(list, outcome)
		}
	}
	if len(list) > 1 && slices.Contains(list, "right") {
		list = append(list, "mixed")
	}
	return list
}

// holds takes text in lower case. list.js has the same rule, for a page with no server.
func (q played) holds(text string) bool {
	in := func(s string) bool { return strings.Contains(strings.ToLower(s), text) }
	return in(q[0].Question) || slices.ContainsFunc(q[0].Gold, in) || slices.ContainsFunc(q, func(e rollout.Episode) bool {
		return slices.ContainsFunc(e.Turns, func(t rollout.TurnRecord) bool {
			return in(t.Action) || slices.ContainsFunc(t.Hits, func(hit search.Hit) bool { return in(hit.Title) || in(hit.Text) })
		})
	})
}

type object = map[string]any

// A speller turns tokens into text. It is empty for a run that has kept no vocabulary.
type speller [][]byte

// pieces gives each token's text. A character that spans tokens goes to the last of them.
func (s speller) pieces(tokens []int32) (pieces []string) {
	var held []byte
	for i, token := range tokens {
		if token >= 0 && int(token) < len(s) {
			held = append(held, s[token]...)
		}
		if !utf8.Valid(held) && len(held) < 12 && i < len(tokens)-1 {
			pieces = append(pieces, "")
		} else {
			pieces = append(pieces, string(held))
			held = nil
		}
	}
	return pieces
}

func (d describer) describe(q played, step, number int) object {
	var episodes []object
	for _, e := range q {
		var turns []object
		total := 0.0
		for _, t := range e.Turns {
			total += t.Reward
			turns = append(turns, d.describeTurn(t))
		}
		for _, part := range e.Reward {
			total += part.Value
		}
		episodes = append(episodes, object{
			"group": e.Group, "role": e.Role, "continued": e.Continued, "leftOut": e.Excluded || e.Dropped, "failure": e.Failure,
			"outcome": d.outcomeOf(e), "end": e.End, "answer": e.Answer, "total": total, "parts": e.Reward, "turns": turns,
		})
	}
	return object{
		"step": step, "number": number, "question": q[0].Question, "gold": q[0].Gold, "outcomes": d.outcomes(q),
		"prompt": strings.Join(d.pieces(q[0].Prompt), ""), "episodes": episodes,
	}
}

func (s speller) describeTurn(t rollout.TurnRecord) object {
	action, observation := s.pieces(t.ActionTokens), s.pieces(t.ObservationTokens)
	if s == nil {
		action = []string{t.Action}
		observation = nil
		t.Advantages = t.Advantages[:min(len(t.Advantages), 1)]
	}
	if t.ObservationAdvantages == nil {
		observation = []string{strings.Join(observation, "")}
	}
	described := object{
		"tool": t.Tool, "action": action, "advantages": t.Advantages, "parts": t.Parts, "hits": t.Hits, "goldHits": t.GoldHits,
		"observation": observation, "observationAdvantages": t.ObservationAdvantages,
	}
	if begun, isSuffix := strings.CutSuffix(t.Action, strings.Join(action, "")); isSuffix && strings.HasPrefix(begun, thought.Opening) {
		described["begun"] = begun
	}
	if t.Calls != nil {
		described["calls"] = describeCalls(t.Calls)
	}
	if t.Forgetting != nil {
		described["forgotten"] = t.Forgetting.Turns
	}
	return described
}

// describeCalls says how many of a turn's hits each call has.
func describeCalls(calls []rollout.Exchange) (described []object) {
	for _, c := range calls {
		described = append(described, object{"tool": c.Tool, "argument": c.Argument, "error": c.Fault, "hits": len(c.Hits)})
	}
	return described
}
