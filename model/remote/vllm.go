package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/forage/forage/internal/httpcall"
	"github.com/forage/forage/model/lm"
)

// A server is one vLLM, from when it is greeted until it is given up. The fields of its routes are those of vLLM 0.35.
type server struct {
	*httpcall.Client
	options SamplerOptions

	base, adapter string // their names there; the adapter is sampled, if there is one
	maxContext    int
	plainPrompt   []int32
	isUnverified  bool // since it came back while the learner was ahead of it

	life   context.Context // whose end also ends the requests that wait for the server
	giveUp context.CancelCauseFunc
}

func (s *server) isLost() bool { return s.life.Err() != nil }

// errNoAnswer is not lm.ErrNoReply: an episode cannot be left out for want of its own tokens.
var errNoAnswer = errors.New("no answer")

func newClient(url string, o SamplerOptions) (*httpcall.Client, error) {
	return httpcall.New(httpcall.Options{
		URL: strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1"),
		Key: o.Key, Timeout: o.Timeout, Retries: o.Retries, Concurrency: o.Concurrency,
		LargestBody: 64 << 20, NoAnswer: errNoAnswer, Check: "the URL, the key, and how vLLM was started",
	})
}

func into(value any) func([]byte) error {
	return func(body []byte) error { return json.Unmarshal(body, value) }
}

// tokenizerProbe has what tokenizers tend to differ on.
const tokenizerProbe = "Who wrote «Faust» in 1808?  It's Goethe's\n\n\t<search>naïve 東京 서울 🦊 x_y=3.14159</search>"

// greet finds a server's model, and checks its tokenizer and that it gives token ids.
func greet(ctx context.Context, client *httpcall.Client, o SamplerOptions) (*server, error) {
	s := &server{Client: client, options: o}
	s.life, s.giveUp = context.WithCancelCause(context.Background())
	if err := s.findModel(ctx); err != nil {
		return nil, err
	}
	return s, s.checkTokens(ctx)
}

func (s *server) findModel(ctx context.Context) error {
	type card struct {
		ID, Root, Parent string
		MaxContext       int `json:"max_model_len"`
	}
	var listed struct{ Data []card }
	if err := s.Get(ctx, "/v1/models", nil, into(&listed)); err != nil {
		return err
	}
	var held []string
	for _, c := range slices.Backward(listed.Data) {
		if c.Parent != "" { // an adapter
			continue
		}
		held = append(held, c.ID)
		if s.options.Model == c.ID || s.options.Model == c.Root {
			s.base, s.maxContext = c.ID, c.MaxContext
		}
	}
	if s.base == "" {
		return fmt.Errorf("%s holds %q, and not %s; if that is the same model under another name, set sampler.model to it",
			s.URL, s.Brief(strings.Join(held, ", ")), s.options.Model)
	}
	if s.maxContext == 0 {
		return fmt.Errorf("%s lists no max_model_len for its model: sampler.urls must name vLLM servers", s.URL)
	}
	return nil
}

func (s *server) checkTokens(ctx context.Context) error {
	ours, err := s.options.Tokenizer.Encode(tokenizerProbe)
	if err != nil {
		return err
	}
	var theirs struct{ Tokens []int32 }
	request := map[string]any{"model": s.base, "prompt": tokenizerProbe, "add_special_tokens": false}
	if err := s.Post(ctx, "/tokenize", request, into(&theirs)); err != nil {
		return err
	}
	if !slices.Equal(theirs.Tokens, ours) {
		return fmt.Errorf("%s has another tokenizer: it encodes a test text as %.80v, where the model's gives %.80v. "+
			"Serve the model that is being trained", s.URL, fmt.Sprint(theirs.Tokens), fmt.Sprint(ours))
	}
	s.plainPrompt = ours
	return s.sampleOneToken(ctx)
}

func (s *server) sampleOneToken(ctx context.Context) error {
	_, err := s.sample(ctx, lm.Request{Context: s.plainPrompt, MaxTokens: 1}, 0)
	return err
}

type choice struct {
	Tokens   []int32 `json:"token_ids"`
	LogProbs struct {
		Sampled []float32 `json:"token_logprobs"`
	}
	FinishReason string `json:"finish_reason"`
}

// mostStops is all that vLLM takes. cut finds any others.
const mostStops = 4

func (s *server) complete(ctx context.Context, r lm.Request, seed lm.Seed) (c choice, err error) {
	request := map[string]any{
		"model":                      cmp.Or(s.adapter, s.base),
		"prompt":                     r.Context,
		"max_tokens":                 r.MaxTokens,
		"temperature":                r.Temperature,
		"seed":                       seed & math.MaxInt64,
		"stop":                       append([]string{}, r.Stop[:min(len(r.Stop), mostStops)]...),
		"stop_token_ids":             append([]int32{}, s.options.EndTokens...),
		"include_stop_str_in_output": true,
		"return_token_ids":           true,
		"logprobs":                   0,
		// The server would otherwise fill these in from the model's generation config, or its own.
		"top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0,
		"skip_special_tokens": true, "watermarking": false,
	}
	err = s.Post(ctx, "/v1/completions", request, c.read)
	return c, err
}

func (c *choice) read(body []byte) error {
	var answer struct{ Choices []choice }
	if err := json.Unmarshal(body, &answer); err != nil || len(answer.Choices) != 1 {
		return fmt.Errorf("the answer is not one completion: %s", httpcall.Complaint(body))
	}
	*c = answer.Choices[0]
	if c.FinishReason != "stop" && c.FinishReason != "length" {
		return fmt.Errorf("the server did not finish the completion, with finish_reason %q", c.FinishReason)
	}
	return nil
}

// sample draws again if the server picks one of the rows with which a head is padded, which are no tokens.
func (s *server) sample(ctx context.Context, r lm.Request, seed lm.Seed) (lm.Completion, error) {
	for range 4 {
		c, err := s.complete(ctx, r, seed)
		switch {
		case err != nil:
			return lm.Completion{}, err
		case len(c.Tokens) == 0:
			return lm.Completion{}, fmt.Errorf("%s returns no token ids: use vLLM 0.10.2 or newer, which has return_token_ids", s.URL)
		case len(c.LogProbs.Sampled) < len(c.Tokens):
			return lm.Completion{}, fmt.Errorf("%s returns %d log-probabilities for %d tokens",
				s.URL, len(c.LogProbs.Sampled), len(c.Tokens))
		case slices.Min(c.Tokens) >= 0 && int(slices.Max(c.Tokens)) < s.options.Vocabulary:
			return s.cut(c, r)
		}
		seed = seed.Derive("again")
	}
	return lm.Completion{}, fmt.Errorf("%s keeps sampling ids outside the vocabulary of %d tokens", s.URL, s.options.Vocabulary)
}

// cut ends a completion where Forage's own sampler would. vLLM looks for stop strings outside its engine, which may run on.
func (s *server) cut(c choice, r lm.Request) (lm.Completion, error) {
	isStopped := func(n int) bool {
		text := s.options.Tokenizer.Decode(c.Tokens[:n])
		return slices.ContainsFunc(r.Stop, func(stop string) bool { return strings.Contains(text, stop) })
	}
	n, finish := min(len(c.Tokens), r.MaxTokens), lm.TokenLimit
	if i := slices.IndexFunc(c.Tokens[:n], func(token int32) bool { return slices.Contains(s.options.EndTokens, token) }); i >= 0 {
		n, finish = i+1, lm.EndToken
	}
	if isStopped(n) {
		finish = lm.StopString
		for n > 1 && isStopped(n-1) {
			n--
		}
	}
	if finish == lm.TokenLimit && n < r.MaxTokens {
		return lm.Completion{}, fmt.Errorf("%s stopped after %d of %d tokens, on the id %d, which is neither an end token "+
			"nor in a stop string: check its --max-model-len and --generation-config", s.URL, n, r.MaxTokens, c.Tokens[n-1])
	}
	return lm.Completion{Tokens: c.Tokens[:n], LogProbs: c.LogProbs.Sampled[:n], Finish: finish}, nil
}
