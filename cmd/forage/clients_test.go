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

	t.Run("as trained", func(t *testing.T) { askFromPython(t, python, run, index, false) })

	forgetful := filepath.Join(dir, "forgetful")
	succeed(t, trainCommandWith(t, "--config", filepath.Join(run, "config.yaml"), "--model", run, "--steps", "1", "--out", forgetful,
		"--set", "episode.on_full_context=forget", "--set", "episode.context=60", "--set", "episode.forgotten=again"))
	t.Run("forgetting", func(t *testing.T) { askFromPython(t, python, forgetful, index, true) })

	// The cut takes off just the word that is added here, so the model still answers.
	cutting := filepath.Join(dir, "cutting")
	succeed(t, trainCommandWith(t, "--config", filepath.Join(run, "config.yaml"), "--model", run, "--steps", "1", "--out", cutting,
		"--set", "episode.cut_at_limit=true", "--set", "episode.observation_tokens=11",
		"--set", "episode.observation= <information> {passages} </information> again"))
	t.Run("cutting at the limit", func(t *testing.T) { askFromPython(t, python, cutting, index, false) })
}

// askFromPython holds the answers of forage serve and of the model card's loop to those of forage ask, for 64 questions.
func askFromPython(t *testing.T, python, run, index string, forgets bool) {
	m, err := local.New(local.Options{Device: "cpu"})
	check(t, err)
	defer m.Close()
	settings, err := m.InferenceSettings(recipe.Set("model", run))
	check(t, err)
	files, err := m.Questions(t.Context(), filepath.Join(index, "../test.jsonl"))
	check(t, err)
	searched, err := m.Corpus(t.Context(), settings, index)
	check(t, err)
	env, err := m.Agent(t.Context(), settings, searched.Searcher)
	check(t, err)
	r, err := eval.Job{Settings: settings.Eval, Mode: eval.Agent}.Run(t.Context(), env, rollout.Tasks(files...)[:64])
	check(t, err)
	var questions, answers []string
	var contexts [][]int32
	hasForgotten := false
	for _, a := range r.Attempts {
		answer, _ := a.Answer()
		questions, answers = append(questions, a.Task.Text), append(answers, answer)
		for _, turn := range a.Turns() {
			contexts = append(contexts, turn.Parent.Tokens())
			hasForgotten = hasForgotten || turn.Forgetting != nil
		}
	}
	want := strings.Join(answers, "\n") + "\n"
	if distinct := slices.Compact(slices.Sorted(slices.Values(answers))); len(distinct) < 20 || hasForgotten != forgets {
		t.Fatalf("there are %d different answers, and forgetting is %v, so a mix-up might not show", len(distinct), hasForgotten)
	}
	if got := askServer(t, python, run, index, questions); got != want {
		t.Errorf("the clients got\n%swant\n%s", got, want)
	}
	got, sent := askLoop(t, python, run, env, questions)
	if got != want || !slices.EqualFunc(sent, contexts, slices.Equal) {
		t.Errorf("the card's loop got\n%swant\n%safter the contexts\n%v\nwant\n%v", got, want, sent, contexts)
	}
}

func askServer(t *testing.T, python, run, index string, questions []string) (answers string) {
	server := exec.CommandContext(t.Context(), "forage", "serve",
		"--model", run, "--index", index, "--port", "0", "--device", "cpu", "--json")
	server.Env, server.Stderr = append(os.Environ(), "FORAGE_API_KEY=secret"), t.Output()
	ready, err := server.StdoutPipe()
	check(t, errors.Join(err, server.Start()))
	defer func() { check(t, errors.Join(server.Process.Signal(os.Interrupt), server.Wait())) }()
	var listening struct{ URL string }
	check(t, json.NewDecoder(bufio.NewReader(ready)).Decode(&listening))
	return output(t, python, append([]string{"testdata/clients/chat.py", listening.URL}, questions...)...)
}

// askLoop runs the script in an export's card, and returns what that has sent to be completed too.
func askLoop(t *testing.T, python, run string, env *rollout.Env, questions []string) (answers string, sent [][]int32) {
	exported, loop := filepath.Join(t.TempDir(), "hf"), filepath.Join(t.TempDir(), "loop.py")
	output(t, "forage", "export", run, "--out", exported)
	card, err := os.ReadFile(filepath.Join(exported, "README.md"))
	check(t, err)
	check(t, os.WriteFile(loop, regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(card)[1], 0o600))
	routes := http.NewServeMux()
	remote.Handle(routes, env.Searcher, 1)
	routes.HandleFunc("POST /v1/completions", completions(env, &sent))
	mock := httptest.NewServer(routes)
	defer mock.Close()
	answers = output(t, python, append([]string{loop, exported, mock.URL, mock.URL}, questions...)...)
	return answers, sent
}

// completions answers greedily, in vLLM's layout. It notes each prompt of a client that sends one at a time.
func completions(env *rollout.Env, prompts *[][]int32) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Prompt    []int32
			Stop      []string
			MaxTokens int `json:"max_tokens"`
		}
		if !webserve.Read(w, r, 1<<20, &asked) {
			return
		}
		*prompts = append(*prompts, asked.Prompt)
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
