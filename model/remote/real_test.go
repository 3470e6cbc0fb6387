package remote

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/forage/forage/model/lm"
)

// docs/chat.md says how to run this.
func TestARealServer(t *testing.T) {
	o := Options{
		URL: os.Getenv("FORAGE_TEST_CHAT_URL"), Model: os.Getenv("FORAGE_TEST_CHAT_MODEL"), Key: os.Getenv("FORAGE_TEST_CHAT_KEY"),
		Timeout: 2 * time.Minute, Retries: 4, Concurrency: 1,
	}
	if o.URL == "" {
		t.Skip("set FORAGE_TEST_CHAT_URL and FORAGE_TEST_CHAT_MODEL to test against a server")
	}
	ask := func(prompt string, maxTokens int) (lm.Reply, error) {
		c, err := NewChat(o)
		if err != nil {
			t.Fatal(err)
		}
		messages := []lm.Message{{Role: "user", Content: prompt}}
		reply, err := c.Reply(t.Context(), lm.ChatRequest{Messages: messages, MaxTokens: maxTokens, Seed: lm.Seed(0).Derive(prompt)})
		t.Logf("%+v, %v", reply, err)
		return reply, err
	}
	r, err := ask("What is the capital of France? Be brief.", 100)
	if err != nil || !strings.Contains(r.Text, "Paris") || r.CutOff || r.PromptTokens < 8 || r.ReplyTokens < 1 {
		t.Error("want a whole reply, with its token counts")
	}
	if r, err := ask("Tell a long story.", 5); err != nil || !r.CutOff || r.ReplyTokens != 5 {
		t.Error("want a reply cut off at 5 tokens")
	}
	if _, err := ask(strings.Repeat("one two ", 20000), 5); !errors.Is(err, lm.ErrNoReply) {
		t.Error("want a prompt of 40,000 tokens to fail alone")
	}
	if o.Key != "" {
		o.Key = "sk-wrong"
		_, err := ask("Hi", 5)
		expectFailure(t, err, true, "401")
	}
}
