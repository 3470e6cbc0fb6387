package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/local"
)

func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stderr = t.Output()
	text, err := command.Output()
	check(t, err)
	return string(text)
}

// useFromPython has other people's programs use a finished demo.
func useFromPython(t *testing.T, dir string) {
	python, run, index := os.Getenv("FORAGE_TEST_PYTHON"), filepath.Join(dir, "run"), filepath.Join(dir, "index")
	if python == "" {
		t.Skip("needs FORAGE_TEST_PYTHON, an interpreter with testdata/clients/requirements.txt")
	}
	if steps := output(t, python, "testdata/clients/events.py", run); steps != "300\n" {
		t.Errorf("TensorBoard read %s steps", steps)
	}

	// What forage ask does, for 64 questions.
	m, err := local.New(local.Options{Device: "cpu"})
	check(t, err)
	defer m.Close()
	settings, err := m.InferenceSettings(recipe.Set("model", run))
	check(t, err)
	files, err := m.Questions(t.Context(), filepath.Join(dir, "test.jsonl"))
	check(t, err)
	searched, err := m.Corpus(t.Context(), settings, index)
	check(t, err)
	env, err := m.Agent(t.Context(), settings, searched.Searcher)
	check(t, err)
	r, err := eval.Job{Settings: settings.Eval, Mode: eval.Agent}.Run(t.Context(), env, rollout.Tasks(files...)[:64])
	check(t, err)
	var questions, answers []string
	for _, a := range r.Attempts {
		answer, _ := a.Answer()
		questions, answers = append(questions, a.Task.Text), append(answers, answer)
	}
	want := strings.Join(answers, "\n") + "\n"
	if distinct := slices.Compact(slices.Sorted(slices.Values(answers))); len(distinct) < 30 {
		t.Fatalf("only %d different answers, so a mix-up might not show", len(distinct))
	}

	server := exec.CommandContext(t.Context(), "forage", "serve",
		"--model", run, "--index", index, "--port", "0", "--device", "cpu", "--json")
	server.Env, server.Stderr = append(os.Environ(), "FORAGE_API_KEY=secret"), t.Output()
	ready, err := server.StdoutPipe()
	check(t, errors.Join(err, server.Start()))
	defer func() { check(t, errors.Join(server.Process.Signal(os.Interrupt), server.Wait())) }()
	var listening struct{ URL string }
	check(t, json.NewDecoder(bufio.NewReader(ready)).Decode(&listening))
	if got := output(t, python, append([]string{"testdata/clients/chat.py", listening.URL}, questions...)...); got != want {
		t.Errorf("the clients got\n%swant\n%s", got, want)
	}

	exported, loop := filepath.Join(t.TempDir(), "hf"), filepath.Join(t.TempDir(), "loop.py")
	output(t, "forage", "export", run, "--out", exported)
	card, err := os.ReadFile(filepath.Join(exported, "README.md"))
	check(t, err)
	check(t, os.WriteFile(loop, regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(card)[1], 0o600))
	routes := http.NewServeMux()
	remote.Handle(routes, searched.Searcher, 1)
	routes.HandleFunc("POST /v1/completions", completions(env))
	mock := httptest.NewServer(routes)
	defer mock.Close()
	if got := output(t, python, append([]string{loop, exported, mock.URL, mock.URL}, questions...)...); got != want {
		t.Errorf("the card's loop got\n%swant\n%s", got, want)
	}
}

// completions answers greedily, in vLLM's layout.
func completions(env *rollout.Env) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Prompt    []int32
			Stop      []string
			MaxTokens int `json:"max_tokens"`
		}
		if !webserve.Read(w, r, 1<<20, &asked) {
			return
		}
		request := lm.Request{Context: asked.Prompt, Seeds: []lm.Seed{0}, MaxTokens: asked.MaxTokens, Stop: asked.Stop}
		sampled, err := env.Sampler.Sample(r.Context(), request)
		if err != nil {
			webserve.Refuse(w, http.StatusBadRequest, err)
			return
		}
		choice := map[string]any{"text": env.Tokenizer.Decode(sampled[0].Tokens), "token_ids": sampled[0].Tokens, "finish_reason": "stop"}
		if sampled[0].Finish == lm.TokenLimit {
			choice["finish_reason"] = "length"
		}
		webserve.Write(w, http.StatusOK, map[string]any{"choices": []any{choice}})
	}
}
