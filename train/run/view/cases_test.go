package view

import (
	"fmt"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

func TestATurnShowsWhatItsPromptBeganAndWhatWasForgotten(t *testing.T) {
	spelt := speller{[]byte("so"), []byte("</think>")}
	turn := rollout.TurnRecord{Action: "<think>so</think>", ActionTokens: []int32{0, 1}, Forgetting: &rollout.Forgetting{Turns: 2}}
	if got := spelt.describeTurn(turn); got["begun"] != "<think>" || got["forgotten"] != 2 {
		t.Errorf("got %v", got)
	}
	turn.Action, turn.Forgetting = "so</think>", nil
	if got := spelt.describeTurn(turn); got["begun"] != nil || got["forgotten"] != nil {
		t.Errorf("got %v", got)
	}
}

func TestATurnSaysWhichHitsEachCallHad(t *testing.T) {
	found := rollout.Exchange{Call: rollout.Call{Tool: rollout.Search, Argument: "Bath"}, Hits: make([]search.Hit, 2)}
	turn := rollout.TurnRecord{Calls: []rollout.Exchange{found, {Call: rollout.Call{Tool: rollout.Invalid}, Fault: "no"}}}
	got := fmt.Sprint(speller{}.describeTurn(turn)["calls"])
	if got != "[map[argument:Bath error: hits:2 tool:search] map[argument: error:no hits:0 tool:invalid]]" {
		t.Errorf("got %s", got)
	}
}
