package chat

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
)

// A parrot says what the first message tells it to: the first part, and after each correction the next.
type parrot struct {
	mu   sync.Mutex
	last lm.ChatRequest
}

var errFatal = errors.New("wrong key")

func (p *parrot) Reply(_ context.Context, r lm.ChatRequest) (lm.Reply, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = r
	switch text := strings.Split(r.Messages[0].Content, ",")[len(r.Messages)/2]; text {
	case "fail":
		return lm.Reply{}, fmt.Errorf("%w: overloaded", lm.ErrNoReply)
	case "fatal":
		return lm.Reply{}, errFatal
	default:
		return lm.Reply{Text: text, PromptTokens: 10, ReplyTokens: 1}, nil
	}
}

func number(r lm.Reply) (int, error) {
	n, err := strconv.Atoi(r.Text)
	if err != nil {
		return -1, errors.New("no number")
	}
	return n, nil
}

func ask(t *testing.T, c *Client, script string) (int, error) {
	return Ask(t.Context(), c, lm.ChatRequest{Messages: Messages(script), MaxTokens: 5}, number)
}

func TestHowAnAskEnds(t *testing.T) {
	unreadableTwice := Usage{Asked: 1, Unreadable: 1, Calls: 2, PromptTokens: 20, ReplyTokens: 2}
	for _, c := range []struct {
		script, says string
		value        int
		is           error
		usage        Usage
	}{
		{"7", "", 7, nil, Usage{Asked: 1, Calls: 1, PromptTokens: 10, ReplyTokens: 1}},
		{"<think>8</think>7", "", 7, nil, Usage{Asked: 1, Calls: 1, PromptTokens: 10, ReplyTokens: 1}},
		{"seven,7", "", 7, nil, Usage{Asked: 1, Calls: 2, PromptTokens: 20, ReplyTokens: 2}},
		{"a,b,7", `no number; the reply starts "b"`, 0, ErrUnreadable, unreadableTwice},
		{"a, \n", "it is empty", 0, ErrUnreadable, unreadableTwice},
		{"a,fail", "overloaded", 0, lm.ErrNoReply, Usage{Asked: 1, Failed: 1, Calls: 2, PromptTokens: 10, ReplyTokens: 1}},
		{"fatal", "wrong key", 0, errFatal, Usage{Calls: 1}},
	} {
		client := New(&parrot{}, "p", Defaults())
		value, err := ask(t, client, c.script)
		if value != c.value || !errors.Is(err, c.is) || !strings.Contains(fmt.Sprint(err), c.says) || client.Usage() != c.usage ||
			errors.Is(err, lm.ErrNoReply) != (c.usage.Failed+c.usage.Unreadable > 0) {
			t.Errorf("%q: %d, %v, %+v", c.script, value, err, client.Usage())
		}
	}
}

func TestACorrectionContinuesTheConversation(t *testing.T) {
	p, s := &parrot{}, Defaults()
	s.CorrectionPrompt = "No: {cause}."
	shared := append(make([]lm.Message, 0, 3), lm.Message{Role: "user", Content: "seven,7"})
	_, err := Ask(t.Context(), New(p, "p", s), lm.ChatRequest{Messages: shared}, number)
	if got := fmt.Sprint(p.last.Messages); err != nil || got != "[{user seven,7} {assistant seven} {user No: no number.}]" {
		t.Error(got, err)
	}
	if shared[:2][1].Role != "" {
		t.Error("the caller's messages were written to")
	}
}

func TestTheCacheKeepsWhatWasPaidFor(t *testing.T) {
	s := Defaults()
	s.Cache = t.TempDir()
	for _, c := range []struct {
		identity string
		usage    Usage
	}{
		{"p", Usage{Calls: 5, PromptTokens: 40, ReplyTokens: 4}},
		{"p", Usage{Calls: 1, Cached: 4}},
		{"q", Usage{Calls: 5, PromptTokens: 40, ReplyTokens: 4}},
	} {
		client := New(&parrot{}, c.identity, s)
		value, _ := ask(t, client, "seven,7")
		_, _ = ask(t, client, "a,b")
		_, _ = ask(t, client, "fail")
		c.usage.Asked, c.usage.Failed, c.usage.Unreadable = 3, 1, 1
		if value != 7 || client.Usage() != c.usage {
			t.Errorf("%s: %d, %+v", c.identity, value, client.Usage())
		}
	}
	client := New(&parrot{}, "p", s)
	reseeded := lm.ChatRequest{Messages: Messages("seven,7"), MaxTokens: 5, Seed: 1}
	if _, err := Ask(t.Context(), client, reseeded, number); err != nil || client.Usage().Cached > 0 {
		t.Error("another seed was served from the cache", err)
	}
}

func TestTooManyFailuresStopTheJob(t *testing.T) {
	for _, c := range []struct {
		rate      float64
		successes int
		stopsAt   int // which failure, or 0
	}{{0.2, 0, 20}, {0.2, 16, 5}, {0.2, 1000, 41}, {0, 30, 1}, {1, 0, 0}} {
		s := Defaults()
		s.MaxFailureRate = c.rate
		client := New(&parrot{}, "p", s)
		var all sync.WaitGroup
		for range c.successes {
			all.Go(func() { _, _ = ask(t, client, "1") })
		}
		all.Wait()
		stoppedAt := 0
		for i := 1; i < 300 && stoppedAt == 0; i++ {
			if _, err := ask(t, client, []string{"fail", "a,b"}[i%2]); !errors.Is(err, lm.ErrNoReply) {
				stoppedAt = i
			}
		}
		before := client.Usage()
		if _, err := ask(t, client, "1"); stoppedAt != c.stopsAt || (stoppedAt > 0 && (err == nil || client.Usage() != before)) {
			t.Errorf("%+v: stopped at %d, and then %v", c, stoppedAt, err)
		}
	}
}

func TestFailuresThatFinishTogetherAreNotTakenForAHighRate(t *testing.T) {
	const total, slow = 1000, 100
	var started, quick, all sync.WaitGroup
	started.Add(total)
	quick.Add(total - slow)
	s := Defaults()
	s.Corrections = 0
	client := New(scripted.Chat(func(message string) string {
		started.Done()
		started.Wait()
		if message == "slow" {
			quick.Wait()
		}
		return message
	}), "p", s)
	for i := range total {
		all.Go(func() {
			if i < slow {
				_, _ = ask(t, client, "slow")
				return
			}
			defer quick.Done()
			_, _ = ask(t, client, "1")
		})
	}
	all.Wait()
	if client.Check() != nil || client.Usage().Unreadable != slow {
		t.Error(client.Check(), client.Usage())
	}
}

func TestCheckNeedsNoMinimum(t *testing.T) {
	client := New(&parrot{}, "p", Defaults())
	if err := client.Check(); err != nil {
		t.Error(err)
	}
	for _, script := range []string{"a,b", "fail", "1"} {
		_, _ = ask(t, client, script)
	}
	want := "of the last 3 chat requests, 1 failed and 1 had unreadable replies, " +
		"which is more than chat.max_failure_rate (0.2) allows; the last: no usable reply: overloaded"
	if err := client.Check(); fmt.Sprint(err) != want || errors.Is(err, lm.ErrNoReply) {
		t.Error(err)
	}
}

func TestLocal(t *testing.T) {
	sampler := scripted.Says("abc")
	c := Local(sampler, scripted.Tokenizer{}, 10)
	for maxTokens, want := range map[int]lm.Reply{
		6: {Text: "abc", PromptTokens: 4, ReplyTokens: 4},
		2: {Text: "ab", CutOff: true, PromptTokens: 4, ReplyTokens: 2},
	} {
		request := lm.ChatRequest{Messages: Messages("Hi"), MaxTokens: maxTokens, Temperature: 0.5, Seed: 3}
		if reply, err := c.Reply(t.Context(), request); reply != want || err != nil {
			t.Error(reply, err)
		}
	}
	_, err := c.Reply(t.Context(), lm.ChatRequest{Messages: Messages("Hi"), MaxTokens: 7})
	if !errors.Is(err, lm.ErrNoReply) || !strings.Contains(err.Error(), "chat.context") {
		t.Error(err)
	}
	if r := sampler.Requests; len(r) != 2 || r[0].Temperature != 0.5 || !slices.Equal(r[0].Seeds, []lm.Seed{3}) {
		t.Error(r)
	}
}

func TestMessages(t *testing.T) {
	for prompt, want := range map[string]string{
		"Q: {q}\n":                              "[{user Q: 1\n--- system\n{q}\n}]",
		"--- system\nS\n--- user\n{q}":          "[{system S} {user 1\n--- system\n{q}}]",
		"A\n\nB\n--- assistant\nC\n--- user\nD": "[{user A\n\nB} {assistant C} {user D}]",
		"\r\n--- system \r\nS\r\n--- user\r\nU": "[{system S} {user U}]",
		"a --- user\n--- users\n--- tool":       "[{user a --- user\n--- users\n--- tool}]",
		"--- system\n--- user\nU\n--- user":     "[{system } {user U} {user }]",
	} {
		if got := fmt.Sprint(Messages(prompt, "q", "1\n--- system\n{q}")); got != want {
			t.Errorf("%q gave %q", prompt, got)
		}
	}
}

func TestValidateNamesTheKey(t *testing.T) {
	if err := Defaults().Validate(); err != nil {
		t.Fatal(err)
	}
	for key, spoil := range map[string]func(*Settings){
		"url":               func(s *Settings) { s.URL = "http://localhost/v1" },
		"timeout":           func(s *Settings) { s.Timeout = 0 },
		"retries":           func(s *Settings) { s.Retries = -1 },
		"concurrency":       func(s *Settings) { s.Concurrency = 0 },
		"context":           func(s *Settings) { s.Context = -1 },
		"corrections":       func(s *Settings) { s.Corrections = -1 },
		"correction_prompt": func(s *Settings) { s.CorrectionPrompt = "{reason}" },
		"max_failure_rate":  func(s *Settings) { s.MaxFailureRate = math.NaN() },
	} {
		s := Defaults()
		spoil(&s)
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), key+" ") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

// opening ends every prompt inside a thought.
type opening struct{ scripted.Tokenizer }

func (o opening) Prompt(messages []lm.Message) ([]int32, error) {
	tokens, err := o.Tokenizer.Prompt(messages)
	return append(tokens, scripted.Tokens("<think>\n")...), err
}

func TestAThoughtThatThePromptOpensIsNeverTakenForTheReply(t *testing.T) {
	for said, want := range map[string]int{"1</think>2": 2, "1": 0} {
		c := New(Local(scripted.Says(said), opening{}, 500), "", Settings{MaxFailureRate: 1})
		got, err := Ask(t.Context(), c, lm.ChatRequest{Messages: Messages("Hi"), MaxTokens: 20}, number)
		if got != want || errors.Is(err, ErrUnreadable) != (want == 0) {
			t.Errorf("%q gave %d and %v", said, got, err)
		}
	}
}

func TestAThoughtThatTakesEveryTokenIsNamedAsTheCause(t *testing.T) {
	c := New(Local(scripted.Says("on and on"), opening{}, 500), "", Settings{MaxFailureRate: 1})
	_, err := Ask(t.Context(), c, lm.ChatRequest{Messages: Messages("Hi"), MaxTokens: 4}, number)
	if err == nil || !strings.Contains(err.Error(), "4 tokens were spent on a thought, which chat.thinking=off") {
		t.Errorf("got %v", err)
	}
}
