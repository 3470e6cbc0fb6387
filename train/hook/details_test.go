package hook

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func spell(token int32) []byte { return []byte(scripted.Text([]int32{token})) }

// unsure gives every token an entropy of 0, but for the first of the episode.
func unsure(t *testing.T, reward float64) rollout.Attempt {
	a := searched(t)[0]
	for _, turn := range a.Turns() {
		turn.Action.Entropies = make([]float32, len(turn.Action.Tokens))
	}
	a.First.Action.Entropies[0] = 2
	a.Reward = []rollout.Part{{Name: "em", Value: reward}}
	return a
}

func TestAHookIsShownOnlyTheDetailsThatItAsksFor(t *testing.T) {
	var body []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, `{"episodes":[{"drop":true},{"drop":false}]}`)
	}))
	defer server.Close()
	shown := map[string]string{LogProbs: `"logprobs":[-1,-1,`, Entropies: `"entropies":[2,0,`, Tokens: `"tokens":["\u003c","search",`}
	for _, details := range []Details{"", "logprobs", "entropies, tokens"} {
		h, group := open(t, "", server.URL, 60), rollout.Group{unsure(t, 0), unsure(t, 0)}
		h.Show(details, spell)
		err := h.Reward(t.Context(), 1, group)
		if err != nil || !group[0].Excluded || group[1].Excluded || !strings.Contains(string(body), `"score":0`) {
			t.Errorf("got %v, and the episodes are dropped: %v and %v", err, group[0].Excluded, group[1].Excluded)
		}
		for detail, text := range shown {
			if strings.Contains(string(body), text) != strings.Contains(string(details), detail) {
				t.Errorf("asking for %q, it got %s", details, body)
			}
		}
	}

	h := open(t, "", server.URL, 60)
	h.Show(Entropies, spell)
	if err := h.Reward(t.Context(), 1, searched(t)); err == nil || !strings.Contains(err.Error(), "without some of those") {
		t.Errorf("with no entropies: got %v", err)
	}
}

func TestTheExampleGivesMostCreditToTheUnsureToken(t *testing.T) {
	h, group := open(t, "python3 forks.py", "", 60), rollout.Group{unsure(t, 1), unsure(t, 0)}
	group[0].First.Reward = 1
	h.Show(Entropies, spell)
	if err := h.Reward(t.Context(), 1, group); err != nil {
		t.Fatal(err)
	}
	advantages, sum := slices.Concat(group[0].TokenAdvantages...), 0.0
	for _, advantage := range advantages {
		sum += advantage
	}
	tokens := float64(group[0].SampledTokens())
	got := fmt.Sprintf("%.3f %.3f %.3f", sum/tokens, advantages[0]/advantages[1], group[0].Metrics["entropy"]*tokens)
	if got != "1.000 21.000 2.000" {
		t.Errorf("got %s", got)
	}
}
