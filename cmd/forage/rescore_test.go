package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/train/recipe"
)

// A recorder is a reward hook that keeps its requests, without their ids. It adds to a built-in part, and has one of its own.
type recorder struct {
	mu       sync.Mutex
	requests []string
}

func (h *recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request map[string]any
	_ = json.NewDecoder(r.Body).Decode(&request)
	delete(request, "id")
	text, _ := json.Marshal(request)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, string(text))
	verdicts := slices.Repeat([]string{`{"reward":{"em":0.25,"own":0.5}}`}, len(request["episodes"].([]any)))
	fmt.Fprintf(w, `{"episodes":[%s]}`, strings.Join(verdicts, ","))
}

func (h *recorder) take() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.requests
	h.requests = nil
	return taken
}

func TestAHookGetsTheSameRequestsFromSavedEpisodesAsInTraining(t *testing.T) {
	enterReleased(t)
	hook := &recorder{}
	server := httptest.NewServer(hook)
	defer server.Close()
	for _, name := range recipe.Names()[:6] {
		t.Run(name, func(t *testing.T) {
			mustRun(t, fmt.Sprintf("train --config runs/%s/config.yaml --steps 1 --out %[1]s --set reward.url=%s", name, server.URL))
			trained := hook.take()
			scores := mustRun(t, fmt.Sprintf("eval --rollouts %s --json --set reward.url=%s", name, server.URL))[0]
			rescored := hook.take()
			if len(trained) == 0 || !strings.Contains(scores, `"reward":0.75,"reward/em":0.25,"reward/own":0.5,"saved`) {
				t.Errorf("after %d requests, the scores are %s", len(trained), scores)
			}
			// Training shows no hook the rounds that self-play drops, which are saved all the same.
			if len(rescored) != len(trained) && name != recipe.SearchMaster {
				t.Errorf("the hook got %d requests, and in training %d", len(rescored), len(trained))
			}
			for _, request := range trained {
				isRepeated := func(other string) bool {
					before, after := decodeJSON(t, request), decodeJSON(t, other)
					return len(differencesFrom(before, after, "")) == 0 && len(differencesFrom(after, before, "")) == 0
				}
				if !slices.ContainsFunc(rescored, isRepeated) {
					t.Errorf("the hook did not get this request again: %.2000s", request)
				}
			}
		})
	}
}
