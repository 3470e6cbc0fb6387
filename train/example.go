package train

import (
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// An example is an attempt laid out for the learner. Its targets are the sampled tokens,
// and the slices after them have an entry for each.
type example struct {
	paths    []path
	Targets  []lm.Target
	attempt  *rollout.Attempt
	trace    credit.Trace
	turns    []int     // the number of each one's turn, from 0
	offsets  []int     // each one's place in its turn's action, or inObservation
	places   []int     // each one's position in the whole episode, with nothing left out or forgotten
	sampled  []float32 // the sampler's log-probabilities; NaN where it gave none, as for an observation
	taught   []float32 // the teacher's, if there is one
	rejected []bool    // for their importance weights

	lacksLogProbs bool // for one of its actions
}

const inObservation = -1

// A path is a sequence that holds some of an example's targets. An end token that was left out of the
// context is a dead end, so it closes a path of its own, and so does forgetting.
// The learner computes what the paths share once.
type path struct {
	tokens     []int32
	start, end int // among the targets
}

// examplesOf leaves out trunks, excluded attempts, and groups that have no other.
func examplesOf(groups []rollout.Group, withObservations bool) (examples [][]*example) {
	for _, group := range groups {
		var kept []*example
		for i, attempt := range group {
			if !attempt.Excluded && attempt.Role != rollout.Trunk {
				kept = append(kept, newExample(&group[i], withObservations))
			}
		}
		if kept != nil {
			examples = append(examples, kept)
		}
	}
	return examples
}

func newExample(a *rollout.Attempt, withObservations bool) *example {
	e := &example{attempt: a}
	context := a.First.Parent.Tokens()
	missing := 0 // from the context
	train := func(tokens []int32, logProbs []float32) {
		for _, token := range tokens {
			e.Targets = append(e.Targets, lm.Target{Position: len(context)})
			e.places = append(e.places, len(context)+missing)
			context = append(context, token)
			e.trace.Rewards = append(e.trace.Rewards, 0)
		}
		if len(logProbs) != len(tokens) {
			logProbs = slices.Repeat([]float32{float32(math.NaN())}, len(tokens))
		}
		e.sampled = append(e.sampled, logProbs...)
	}
	for number, turn := range a.Turns() {
		train(turn.Action.Tokens, turn.Action.LogProbs)
		for offset := range turn.Action.Tokens {
			e.offsets = append(e.offsets, offset)
		}
		e.lacksLogProbs = e.lacksLogProbs || len(turn.Action.LogProbs) != len(turn.Action.Tokens)
		e.trace.Rewards[len(e.Targets)-1] += turn.Reward
		if turn.EndLeftOut || turn.Forgetting != nil {
			e.closePath(context)
			next := turn.Tokens()
			next = next[:len(next)-len(turn.Observation)]
			missing += len(context) - len(next)
			context = next
		}
		if withObservations && turn != a.Last {
			train(turn.Observation, nil)
			e.offsets = append(e.offsets, slices.Repeat([]int{inObservation}, len(turn.Observation))...)
		} else {
			context = append(context, turn.Observation...)
		}
		e.turns = append(e.turns, slices.Repeat([]int{number}, len(e.Targets)-len(e.turns))...)
	}
	e.closePath(context)
	e.trace.Rewards[len(e.Targets)-1] += a.Outcome()
	e.rejected = make([]bool, len(e.Targets))
	return e
}

// closePath gives a path the targets that have none yet, if there are any.
func (e *example) closePath(tokens []int32) {
	start := 0
	if len(e.paths) > 0 {
		start = e.paths[len(e.paths)-1].end
	}
	if start < len(e.Targets) {
		e.paths = append(e.paths, path{tokens, start, len(e.Targets)})
	}
}

// takeAdvantages gives the targets the estimator's advantages, or the attempt's own, adds the teacher's, and notes them on the attempt.
func (e *example) takeAdvantages(teacher *Teacher) {
	e.attempt.Advantages = make(map[int]float32, len(e.Targets))
	for i := range e.trace.Advantages {
		if e.attempt.HasOwnAdvantages() {
			e.trace.Advantages[i] = e.ownAdvantage(i)
		}
		if lead, isTaught := e.teachersLead(i); isTaught {
			e.trace.Advantages[i] += teacher.Weight * lead
		}
		t := &e.Targets[i]
		t.Advantage = float32(e.trace.Advantages[i])
		if math.Abs(float64(t.Advantage)) <= math.MaxFloat32 { // or it could not be saved
			e.attempt.Advantages[e.places[i]] = t.Advantage
		}
	}
}

func (e *example) ownAdvantage(i int) float64 {
	switch a := e.attempt; {
	case a.TokenAdvantages == nil:
		return a.TurnAdvantages[e.turns[i]]
	case e.offsets[i] == inObservation:
		return 0
	default:
		return a.TokenAdvantages[e.turns[i]][e.offsets[i]]
	}
}

// setEpisodeLogRatio takes the log-probabilities under the present weights.
func (e *example) setEpisodeLogRatio(logProbs []float32) {
	var logRatio mean
	for i, logProb := range logProbs {
		if !e.rejected[i] {
			logRatio.add(float64(logProb - e.Targets[i].OldLogProb))
		}
	}
	for i := range e.Targets {
		e.Targets[i].EpisodeLogRatio = float32(logRatio.value())
	}
}

func (e *example) setOldLogProbs(logProbs []float32) {
	for i, logProb := range logProbs {
		e.Targets[i].OldLogProb = logProb
	}
}

func (e *example) setReferenceLogProbs(logProbs []float32) {
	for i, logProb := range logProbs {
		e.Targets[i].ReferenceLogProb = logProb
	}
}

// gap returns the trainer's log-probability of a target less the sampler's, if it was sampled.
func (e *example) gap(i int) (x float64, wasSampled bool) {
	if math.IsNaN(float64(e.sampled[i])) {
		return 0, false
	}
	return float64(e.Targets[i].OldLogProb - e.sampled[i]), true
}

func earnTheSame(examples []*example) bool {
	totals := make([]float64, len(examples))
	for i, e := range examples {
		totals[i] = e.trace.Total()
	}
	return credit.AreEqual(totals)
}

func sequencesOf(examples []*example) (sequences []lm.Sequence) {
	for _, e := range examples {
		for _, p := range e.paths {
			sequences = append(sequences, lm.Sequence{Tokens: p.tokens, Targets: e.Targets[p.start:p.end]})
		}
	}
	return sequences
}

// byExample joins the rows that a learner gave for sequencesOf(examples), so that each example has one.
func byExample(examples []*example, rows [][]float32) (joined [][]float32) {
	for i := 0; len(rows) > 0; i++ {
		paths := len(examples[i].paths)
		joined = append(joined, slices.Concat(rows[:paths]...))
		rows = rows[paths:]
	}
	return joined
}
