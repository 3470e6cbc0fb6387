package local

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/chat"
)

func TestChatExtraReachesTheServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"effort":"low"`) {
			t.Errorf("the server got %s", body)
		}
		fmt.Fprint(w, `{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}`)
	}))
	defer server.Close()
	c := chat.Defaults()
	c.URL, c.Model, c.KeyVariable, c.Extra = server.URL, "m", "", `{"effort": "low"}`
	replier, err := (&Machine{}).newChatServer(c)
	if err == nil {
		_, err = replier.Reply(t.Context(), lm.ChatRequest{MaxTokens: 1})
	}
	if err != nil {
		t.Error(err)
	}
}
