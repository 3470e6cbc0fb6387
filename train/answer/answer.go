// Package answer offers a searching model as an OpenAI-compatible chat server.
package answer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

type object = map[string]any

type server struct {
	env    *rollout.Env
	name   string
	places chan struct{}
}

// Handle adds /v1/chat/completions and /v1/models to routes. Beyond queue requests at once, more are refused.
func Handle(routes *http.ServeMux, env *rollout.Env, name string, queue int) {
	s := &server{env, name, make(chan struct{}, queue)}
	routes.HandleFunc("POST /v1/chat/completions", s.complete)
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		model := object{"id": name, "object": "model", "created": 0, "owned_by": "forage"}
		webserve.Write(w, http.StatusOK, object{"object": "list", "data": []object{model}})
	})
}

func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	var asked request
	if !webserve.Read(w, r, 4<<20, &asked) {
		return
	}
	question, err := asked.question()
	if err != nil {
		webserve.Refuse(w, http.StatusBadRequest, err)
		return
	}
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	default:
		w.Header().Set("Retry-After", "1")
		busy := fmt.Errorf("the server is busy with %d requests, the most that it takes at once: try again shortly", cap(s.places))
		webserve.Refuse(w, http.StatusTooManyRequests, busy)
		return
	}

	out := &reply{w: w, heading: object{"id": "chatcmpl-" + rand.Text(), "created": time.Now().Unix(), "model": s.name}}
	env := *s.env
	if asked.Temperature != nil {
		env.Temperature = *asked.Temperature
	}
	seed := lm.Seed(0).Derive(rand.Text())
	if asked.Seed != nil {
		seed = lm.Seed(*asked.Seed)
	}
	play := func(ctx context.Context) (rollout.Group, error) {
		return env.Play(ctx, &rollout.Task{Question: dataset.Question{Text: question}}, seed, 1)
	}
	var group rollout.Group
	if asked.Stream {
		group, err = out.stream(r.Context(), &env, play)
	} else {
		group, err = play(r.Context())
	}
	switch {
	case errors.Is(err, rollout.ErrNoRoom):
		out.fail(http.StatusBadRequest, err)
	case err != nil:
		out.fail(http.StatusInternalServerError, err)
	default:
		out.finish(group[0], env.Tokenizer, asked)
	}
}

// A citation is a passage that the model was shown.
type citation struct {
	search.Document
	Query       string `json:"query"`
	HoldsAnswer bool   `json:"holds_answer"`
}

func citationsOf(a rollout.Attempt) []citation {
	answer, _ := a.Answer()
	citations := []citation{}
	for _, turn := range a.Last.Path() {
		for _, call := range turn.Exchanges() {
			for _, hit := range call.Hits {
				if hit.ID != "" && !slices.ContainsFunc(citations, func(c citation) bool { return c.Document == hit.Document }) {
					citations = append(citations, citation{hit.Document, call.Argument, reward.Mentions([]search.Hit{hit}, answer)})
				}
			}
		}
	}
	return citations
}
