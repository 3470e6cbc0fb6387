package card

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/train/internal/scripted"
)

func TestTheNativeLoopAnswersEachCallOfAChatServer(t *testing.T) {
	env := scripted.Env(nil, nil)
	env.ToolError = "No: {cause}"
	dir := t.TempDir()
	if err := (Card{Protocol: env.Protocol, ToolParser: "hermes", Tools: env.ToolSchemas()}).Write(dir); err != nil {
		t.Fatal(err)
	}
	routes := http.NewServeMux()
	remote.Handle(routes, scripted.Shelf{{Title: "Bath", Text: "On the Avon."}}, 3)
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Tools    []struct{ Function struct{ Name string } }
			Messages []struct {
				Role, Content string
				ID            string `json:"tool_call_id"`
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		const call = `{"id": %q, "function": {"name": %q, "arguments": "{\"query\": \"Bath\"}"}}`
		reply := fmt.Sprintf(`"content": "so\n", "tool_calls": [`+call+", "+call+"]", "a", "search", "b", "open")
		if len(request.Messages) > 1 { // it answers with what it was sent
			reply = fmt.Sprintf(`"content": %q`, fmt.Sprint("<think>so</think> ", request))
		}
		fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", %s}}]}`, reply)
	})
	server := httptest.NewServer(routes)
	defer server.Close()

	loop := exec.CommandContext(t.Context(), "python3", filepath.Join(dir, "search_loop.py"), "m", server.URL, server.URL, "Where?")
	const want = "{[{{search}}] [{user Q: Where? } {assistant so } {tool 1Bath On the Avon. a} " +
		"{tool No: only search can be called, with a query b}]}\n"
	if got, err := loop.CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("got %q and %v", got, err)
	}
}
