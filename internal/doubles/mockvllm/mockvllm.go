// Package mockvllm stands in for a vLLM server in tests. Its routes, fields and refusals follow vLLM 0.35's source.
package mockvllm

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// A Tokenizer serves /tokenize, and gives a completion its text.
type Tokenizer interface {
	Encode(text string) ([]int32, error)
	Decode(tokens []int32) string
}

// A Model serves /v1/completions.
type Model func(context.Context, Request) (Completion, error)

// A Request asks for one completion.
type Request struct {
	Prompt      []int32
	MaxTokens   int
	Temperature float64
	Seed        int64
	Stop        []string
}

// A Completion is a model's reply.
type Completion struct {
	Tokens   []int32
	LogProbs []float32
	IsCut    bool // by MaxTokens
}

// Options say what a server holds.
type Options struct {
	Name      string
	Tokenizer Tokenizer
	// Open returns the model under the adapter in a folder, or the base model for "".
	Open       func(adapter string) (Model, error)
	NoTokenIDs bool // as before vLLM 0.10.2
}

// A Server listens on loopback until the test ends.
type Server struct {
	*httptest.Server
	Options

	mutex     sync.Mutex
	models    map[string]Model
	answered  int
	diesAfter int
}

// Start returns a server that holds no adapter yet.
func Start(t testing.TB, o Options) *Server {
	base, err := o.Open("")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Options: o, models: map[string]Model{o.Name: base}, diesAfter: -1}
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(s.Close)
	return s
}

// DieAfter makes the server drop every connection once it has begun so many more completions. A negative count revives it.
func (s *Server) DieAfter(completions int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.diesAfter = -1
	if completions >= 0 {
		s.diesAfter = s.answered + completions
	}
}

// Counts returns how many completions it has begun, and how many adapters it holds.
func (s *Server) Counts() (completions, adapters int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.answered, len(s.models) - 1
}

type body struct {
	Model       string
	Prompt      json.RawMessage
	MaxTokens   int `json:"max_tokens"`
	Temperature float64
	Seed        int64
	Stop        []string
	ReturnIDs   bool   `json:"return_token_ids"`
	Adapter     string `json:"lora_name"`
	Path        string `json:"lora_path"`
}

type object = map[string]any

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	var asked body
	status, answer := http.StatusBadRequest, any("the body is not valid")
	if r.Method == http.MethodGet || json.NewDecoder(r.Body).Decode(&asked) == nil {
		status, answer = s.route(r, asked)
	}
	if status != http.StatusOK {
		answer = object{"error": object{"message": answer, "code": status}}
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

func (s *Server) route(r *http.Request, asked body) (status int, answer any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.answered == s.diesAfter {
		panic(http.ErrAbortHandler)
	}
	model, adapter := s.models[asked.Model], s.models[asked.Adapter]
	switch path := r.URL.Path; {
	case path == "/v1/models":
		return http.StatusOK, object{"data": []object{{"id": s.Name, "root": s.Name, "parent": nil, "max_model_len": 256}}}
	case path == "/v1/load_lora_adapter" && adapter != nil:
		return http.StatusBadRequest, "that adapter has already been loaded"
	case path == "/v1/load_lora_adapter":
		loaded, err := s.Open(asked.Path)
		if err != nil {
			return http.StatusNotFound, err.Error()
		}
		s.models[asked.Adapter] = loaded
		return http.StatusOK, "Success"
	case path == "/v1/unload_lora_adapter" && adapter != nil:
		delete(s.models, asked.Adapter)
		return http.StatusOK, "Success"
	case path == "/tokenize" && model != nil:
		var text string
		_ = json.Unmarshal(asked.Prompt, &text) // or else there are no tokens
		tokens, _ := s.Tokenizer.Encode(text)
		return http.StatusOK, object{"tokens": tokens}
	case path == "/v1/completions" && model != nil:
		s.answered++
		s.mutex.Unlock()
		defer s.mutex.Lock()
		return s.complete(r, model, asked)
	}
	return http.StatusNotFound, "no such route, model or adapter"
}

func (s *Server) complete(r *http.Request, model Model, asked body) (status int, answer any) {
	sample := Request{Seed: asked.Seed, MaxTokens: asked.MaxTokens, Temperature: asked.Temperature, Stop: asked.Stop}
	if err := json.Unmarshal(asked.Prompt, &sample.Prompt); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	if len(asked.Stop) > 4 {
		return http.StatusBadRequest, "at most 4 stop strings"
	}
	c, err := model(r.Context(), sample)
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	choice := object{
		"text":          s.Tokenizer.Decode(c.Tokens),
		"logprobs":      object{"token_logprobs": c.LogProbs},
		"finish_reason": "stop",
		"token_ids":     nil,
	}
	if c.IsCut {
		choice["finish_reason"] = "length"
	}
	if asked.ReturnIDs && !s.NoTokenIDs {
		choice["token_ids"] = c.Tokens
	}
	return http.StatusOK, object{"choices": []object{choice}}
}
