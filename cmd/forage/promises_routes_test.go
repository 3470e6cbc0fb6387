package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A routeRequest has a name for what sets it apart from the route's other requests.
type routeRequest struct{ route, name, body string }

const askReleasedQuestion = `{"messages": [{"role": "user", "content": "` + releasedQuestion + `"}]`

// routeRequests holds what to ask of each server. TestPromisesOfJSON starts them, once it has made the run.
var routeRequests = map[string][]routeRequest{
	"serve --config use.yaml --model run --index index": {
		{"POST /retrieve", "", `{"queries": ["mayor"]}`},
		{"POST /retrieve", "return_scores", `{"queries": ["mayor"], "topk": 1, "return_scores": true}`},
		{"POST /retrieve", "refused", `{"queries": ["mayor"], "topk": -1}`},
		{"GET /v1/models", "", ""},
		{"POST /v1/chat/completions", "", askReleasedQuestion + `}`},
		{"POST /v1/chat/completions", "stream", askReleasedQuestion + `, "stream": true, "stream_options": {"include_usage": true}}`},
		{"POST /v1/chat/completions", "refused", askReleasedQuestion + `, "temperature": 3}`},
	},
	"serve --config use.yaml --model run --index documents": {
		{"POST /retrieve", "", `{"queries": ["mayor"]}`},
		{"POST /retrieve", "return_scores", `{"queries": ["mayor"], "return_scores": true}`},
		{"POST /v1/chat/completions", "", askReleasedQuestion + `}`},
		{"POST /v1/chat/completions", "stream", askReleasedQuestion + `, "stream": true}`},
	},
	"view run": {
		{"GET /", "", ""},
		{"GET /runs", "", ""},
		{"GET /questions?run=0&step=1", "", ""},
		{"GET /questions?run=1", "refused", ""},
	},
}

// listRoutes starts a server, and returns the line that it printed and a listing of its replies.
func listRoutes(t *testing.T, command string, requests []routeRequest) (announcement string, lines []string) {
	t.Setenv("FORAGE_API_KEY", "")
	ctx, stop := context.WithCancel(t.Context())
	printed, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		ended <- runInProcess(ctx, t, strings.Fields(command+" --port 0 --json"), func(line string) { printed <- line })
		close(printed)
	}()
	defer func() {
		stop()
		check(t, <-ended)
	}()
	announcement = <-printed
	var server struct{ URL string }
	if err := json.Unmarshal([]byte(announcement), &server); err != nil || server.URL == "" {
		t.Fatalf("forage %s printed %q, and no URL", command, announcement)
	}
	for _, request := range requests {
		source := strings.TrimSpace(nameOfOutput(command) + " " + request.route + " " + request.name)
		lines = append(lines, listReply(t, source, server.URL, request)...)
	}
	return announcement, lines
}

func listReply(t *testing.T, source, url string, r routeRequest) []string {
	method, path, _ := strings.Cut(r.route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(r.body))
	check(t, err)
	reply, err := http.DefaultClient.Do(request)
	check(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	check(t, err)

	kind, _, _ := strings.Cut(reply.Header.Get("Content-Type"), ";")
	lines := []string{fmt.Sprintf("%s: %d %s", source, reply.StatusCode, kind)}
	switch kind {
	case "application/json":
		lines = append(lines, listJSON(t, source, string(body))...)
	case "text/event-stream":
		for event := range strings.SplitSeq(strings.TrimSpace(string(body)), "\n\n") {
			if data := strings.TrimPrefix(event, "data: "); data == "[DONE]" {
				lines = append(lines, source+": "+data)
			} else {
				lines = append(lines, listJSON(t, source, data)...)
			}
		}
	}
	return lines
}
