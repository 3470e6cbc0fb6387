package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/internal/doubles/mockvllm"
	"github.com/forage/forage/model/lm"
)

// letters has a token for each character.
type letters struct {
	lm.Tokenizer
	shift int32
}

func (l letters) Encode(text string) (tokens []int32, _ error) {
	for _, letter := range text {
		tokens = append(tokens, letter+l.shift)
	}
	return tokens, nil
}

func (letters) Decode(tokens []int32) string { return string(tokens) }

// reciter says its text whatever is asked, and does not stop at a stop string. $ is the end token.
func reciter(text string) mockvllm.Model {
	return func(_ context.Context, r mockvllm.Request) (mockvllm.Completion, error) {
		if len(r.Prompt) == 0 {
			return mockvllm.Completion{}, errors.New("the prompt is empty")
		}
		tokens := []int32(text)
		tokens = tokens[:min(len(tokens), r.MaxTokens)]
		return mockvllm.Completion{Tokens: tokens, LogProbs: slices.Repeat([]float32{-1}, len(tokens))}, nil
	}
}

// reciting holds a model that says the base text, and adapters that say what their file holds.
func reciting(base string) mockvllm.Options {
	return mockvllm.Options{Name: "tiny", Tokenizer: letters{}, Open: func(adapter string) (mockvllm.Model, error) {
		if adapter == "" {
			return reciter(base), nil
		}
		text, err := os.ReadFile(filepath.Join(adapter, "text"))
		return reciter(string(text)), err
	}}
}

func saying(text string) func(string) error {
	return func(dir string) error { return os.WriteFile(filepath.Join(dir, "text"), []byte(text), 0o600) }
}

func optionsFor(t *testing.T, servers ...*mockvllm.Server) SamplerOptions {
	o := SamplerOptions{
		Options:    Options{Model: "tiny", Timeout: time.Minute, Concurrency: 8},
		Tokenizer:  letters{},
		Vocabulary: 128,
		EndTokens:  []int32{'$'},
		Adapters:   t.TempDir(),
	}
	for _, s := range servers {
		o.URLs = append(o.URLs, s.URL+"/v1")
	}
	return o
}

func connect(t *testing.T, o SamplerOptions) *Sampler {
	t.Helper()
	s, err := NewSampler(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func say(t *testing.T, s *Sampler, tree lm.Seed) string {
	t.Helper()
	completions, err := s.Sample(t.Context(), lm.Request{Context: []int32{'a'}, Tree: tree, Seeds: []lm.Seed{1}, MaxTokens: 9})
	if err != nil {
		t.Fatal(err)
	}
	return string(completions[0].Tokens)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, lm.ErrNoReply) {
		t.Errorf("got the error %v, want a fatal one with %q", err, part)
	}
}

func TestACompletionEndsWhereTheLocalSamplersWould(t *testing.T) {
	for text, want := range map[string]lm.Completion{
		"a</s>b</s>$": {Tokens: []int32("a</s>"), Finish: lm.StopString},
		"ab$</s>":     {Tokens: []int32("ab$"), Finish: lm.EndToken},
		"abcdefghijk": {Tokens: []int32("abcdefghij"), Finish: lm.TokenLimit},
	} {
		s := connect(t, optionsFor(t, mockvllm.Start(t, reciting(text))))
		r := lm.Request{Context: []int32{'a'}, Seeds: []lm.Seed{1, 1 << 63}, MaxTokens: 10, Stop: []string{"1", "2", "3", "4", "</s>"}}
		got, err := s.Sample(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		if c := got[1]; !slices.Equal(c.Tokens, want.Tokens) || c.Finish != want.Finish || len(c.LogProbs) != len(want.Tokens) {
			t.Errorf("%q gave %v and %v, want %v", text, got, err, want)
		}
	}
	for text, complaint := range map[string]string{"ab": "stopped after 2 of 9 tokens", "aé$": "outside the vocabulary"} {
		s := connect(t, optionsFor(t, mockvllm.Start(t, reciting(text))))
		_, err := s.Sample(t.Context(), lm.Request{Context: []int32{'a'}, Seeds: []lm.Seed{1}, MaxTokens: 9})
		wantError(t, err, complaint)
	}
}

func TestAWrongServerIsRefusedAtOnce(t *testing.T) {
	for complaint, spoil := range map[string]func(*mockvllm.Options){
		"returns no token ids":  func(o *mockvllm.Options) { o.NoTokenIDs = true },
		"has another tokenizer": func(o *mockvllm.Options) { o.Tokenizer = letters{shift: 1} },
		`holds "other"`:         func(o *mockvllm.Options) { o.Name = "other" },
	} {
		wrong := reciting("a$")
		spoil(&wrong)
		o := optionsFor(t, mockvllm.Start(t, reciting("a$")), mockvllm.Start(t, wrong))
		_, err := NewSampler(t.Context(), o)
		wantError(t, err, complaint)
	}
	blind := reciting("a$")
	blind.Open = func(adapter string) (mockvllm.Model, error) {
		return reciting("a$").Open(strings.Replace(adapter, "/", "/elsewhere/", 1))
	}
	s := connect(t, optionsFor(t, mockvllm.Start(t, reciting("a$")), mockvllm.Start(t, blind)))
	wantError(t, s.Publish(t.Context(), saying("b$")), "vLLM must be able to read")
}

func TestTreesStayPutAndMoveWhenAServerDies(t *testing.T) {
	a, b := mockvllm.Start(t, reciting("a$")), mockvllm.Start(t, reciting("b$"))
	o, lost := optionsFor(t, a, b), 0
	o.Warn = func(error) { lost++ }
	s := connect(t, o)
	heard := func() (text string) {
		for _, tree := range []lm.Seed{8, 8, 6, 8, 4, 6} {
			text += say(t, s, tree)[:1]
		}
		return text
	}
	if got := heard(); got != "aabaab" {
		t.Errorf("the servers answered in the order %s", got)
	}
	_, err := s.Sample(t.Context(), lm.Request{Seeds: []lm.Seed{1}, MaxTokens: 1})
	wantError(t, err, "the prompt is empty")
	a.DieAfter(1)
	if heard() != "abbbbb" || lost != 1 || s.Alive() != 1 {
		t.Errorf("after a death: %s, with %d lost and %d alive", heard(), lost, s.Alive())
	}
	b.DieAfter(0)
	_, err = s.Sample(t.Context(), lm.Request{Context: []int32{'a'}, Seeds: []lm.Seed{1}, MaxTokens: 1})
	wantError(t, err, "no sampling server is left")
	b.DieAfter(-1)
	s.lastRecall = time.Time{}
	if say(t, s, 8) != "b$" {
		t.Error("a server that is back was not used")
	}
}

func TestAFaultOfOneRequestLosesNoServer(t *testing.T) {
	var drops atomic.Int64
	touchy := reciting("")
	touchy.Open = func(string) (mockvllm.Model, error) {
		return func(ctx context.Context, r mockvllm.Request) (mockvllm.Completion, error) {
			switch prompt := string(r.Prompt); {
			case prompt == "poison", prompt == "once" && drops.Add(1) == 1:
				panic(http.ErrAbortHandler)
			case prompt == "short":
				return reciter("a")(ctx, r)
			}
			return reciter("a$")(ctx, r)
		}, nil
	}
	s := connect(t, optionsFor(t, mockvllm.Start(t, touchy), mockvllm.Start(t, touchy)))
	for prompt, want := range map[string]string{"poison": "no answer from", "short": "stopped after 1 of 9", "once": "<nil>"} {
		_, err := s.Sample(t.Context(), lm.Request{Context: []int32(prompt), Seeds: []lm.Seed{1}, MaxTokens: 9})
		if !strings.Contains(fmt.Sprint(err), want) || s.Alive() != 2 {
			t.Errorf("%s gave %v, and left %d servers", prompt, err, s.Alive())
		}
	}
}

func TestARequestThatOneServerCannotFinishMovesToAnother(t *testing.T) {
	overloaded := reciting("")
	overloaded.Open = func(string) (mockvllm.Model, error) {
		return func(ctx context.Context, r mockvllm.Request) (mockvllm.Completion, error) {
			if string(r.Prompt) == "long" {
				panic(http.ErrAbortHandler)
			}
			return reciter("a$")(ctx, r)
		}, nil
	}
	s := connect(t, optionsFor(t, mockvllm.Start(t, overloaded), mockvllm.Start(t, reciting("a$"))))
	for tree := range lm.Seed(4) {
		request := lm.Request{Context: []int32("long"), Tree: tree + 1, Seeds: []lm.Seed{1}, MaxTokens: 9}
		if _, err := s.Sample(t.Context(), request); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyTheLatestAdapterIsEverSampled(t *testing.T) {
	a, b := mockvllm.Start(t, reciting("base$")), mockvllm.Start(t, reciting("base$"))
	o := optionsFor(t, a, b)
	s := connect(t, o)
	held := func(want int) {
		t.Helper()
		folders, _ := os.ReadDir(o.Adapters)
		_, onA := a.Counts()
		if _, onB := b.Counts(); onB != want || onA != want && s.Alive() == 2 || len(folders) != want {
			t.Errorf("%d and %d adapters are loaded and %d are on disk, want %d", onA, onB, len(folders), want)
		}
	}
	// The first server misses the second adapter, and is back for the third.
	for _, c := range []struct {
		text             string
		diesAfter, alive int
	}{{"one$", -1, 2}, {"two$", 0, 1}, {"three$", -1, 2}} {
		a.DieAfter(c.diesAfter)
		if err := s.Publish(t.Context(), saying(c.text)); err != nil {
			t.Fatal(err)
		}
		a.DieAfter(-1)
		if say(t, s, 1) != c.text || say(t, s, 2) != c.text || s.Alive() != c.alive {
			t.Errorf("after %q: heard %q and %q, from %d servers", c.text, say(t, s, 1), say(t, s, 2), s.Alive())
		}
		held(1)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	held(0)
}

// A scorer gives every token one log-probability, which is higher when it is colder.
type scorer struct {
	lm.Learner
	logProb float32
}

func (s scorer) Score(_ context.Context, batch []lm.Sequence, _ lm.Weights, temperature float64) (rows [][]float32, _ error) {
	for _, sequence := range batch {
		rows = append(rows, slices.Repeat([]float32{s.logProb * float32(temperature)}, len(sequence.Targets)))
	}
	return rows, nil
}

func TestVerifyFindsOtherWeightsAndRawLogProbabilities(t *testing.T) {
	s, r := connect(t, optionsFor(t, mockvllm.Start(t, reciting("abc$")))), lm.Request{Context: []int32{'a'}, MaxTokens: 9, Temperature: 1}
	if err := s.Verify(t.Context(), scorer{logProb: -1.05}, r); err != nil {
		t.Error(err)
	}
	wantError(t, s.Verify(t.Context(), scorer{logProb: -1.3}, r), "is off by 0.30")
	r.Temperature = 0.9
	wantError(t, s.Verify(t.Context(), scorer{logProb: -1}, r), "processed_logprobs")
}

func TestUnderALagAServerThatComesBackIsVerifiedAtTheNextPublish(t *testing.T) {
	server := mockvllm.Start(t, reciting("base$"))
	o := optionsFor(t, server)
	o.Lags = true
	s, learner := connect(t, o), &scorer{logProb: -1}
	probe := lm.Request{Context: []int32{'a'}, MaxTokens: 9, Temperature: 1}
	if err := s.Publish(t.Context(), saying("one$")); err != nil {
		t.Fatal(err)
	}
	if err := s.Verify(t.Context(), learner, probe); err != nil {
		t.Fatal(err)
	}

	learner.logProb = -2 // an update is under way
	s.lose(s.servers[0].Load(), errNoAnswer)
	if heard := say(t, s, 1); heard != "one$" {
		t.Errorf("heard %q", heard)
	}
	wantError(t, s.Publish(t.Context(), saying("two$")), "does not hold the model")
}
