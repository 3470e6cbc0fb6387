package view

import (
	"testing"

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
