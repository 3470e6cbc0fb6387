package rollout

import "slices"

// Forgetting is the replacing of an episode's oldest observations by a stub. It holds for every later turn, until one forgets more.
type Forgetting struct {
	Turns int     `json:"turns"` // from the first on, whose tools' replies are replaced if they are longer than the stub
	Stub  []int32 `json:"stub_tokens"`
}

// observations returns what stands after each action of the path to t, in the context that follows t.
func (t *Turn) observations() (path []*Turn, shown [][]int32) {
	path = t.Path()
	var latest Forgetting
	for _, turn := range path {
		if turn.Forgetting != nil {
			latest = *turn.Forgetting
		}
	}
	for i, turn := range path {
		shown = append(shown, turn.Observation)
		// A candidate restored from its record has its whole history as the root, so its count of turns can reach t itself.
		if i > 0 && i <= latest.Turns && turn != t && turn.givesWayTo(latest.Stub) {
			shown[i] = turn.withStub(latest.Stub)
		}
	}
	return path, shown
}

// givesWayTo is false for a reminder, which is part of the protocol and no reply of a tool.
func (t *Turn) givesWayTo(stub []int32) bool {
	return t.Call.Tool != Invalid && len(t.Observation) > len(t.withStub(stub))
}

// withStub keeps the token with which an observation closes a native action that did not close itself.
func (t *Turn) withStub(stub []int32) []int32 {
	if t.IsNative && t.EndLeftOut && len(t.Observation) > 0 {
		return slices.Concat(t.Observation[:1], stub)
	}
	return stub
}

func (e *Env) stub() ([]int32, error) {
	if e.isNative() {
		return e.resultsOf(e.own(e.Forgotten))
	}
	return e.Tokenizer.Encode(e.wrap(e.own(e.Forgotten)))
}

// forget makes room for the action after t, if the protocol says so, and never forgets t's own observation.
// Each time the rest of the context must be computed anew, in sampling and in training, so it goes on until half the context is free.
func (e *Env) forget(t *Turn) error {
	if e.OnFullContext != Forget {
		return nil
	}
	room, err := e.room(t)
	if err != nil || room >= max(min(e.TurnTokens, e.Context/4), 1) {
		return err
	}
	stub, err := e.stub()
	if err != nil {
		return err
	}
	path, shown := t.observations()
	for i := 1; i < len(shown)-1 && room < e.Context/2; i++ {
		if saved := len(shown[i]) - len(path[i].withStub(stub)); saved > 0 && path[i].givesWayTo(stub) {
			room += saved
			t.Forgetting = &Forgetting{Turns: i, Stub: stub}
		}
	}
	return nil
}
