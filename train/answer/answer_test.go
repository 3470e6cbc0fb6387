package answer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
)

func post(ctx context.Context, routes http.Handler, body string) string {
	w := httptest.NewRecorder()
	routes.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
	return fmt.Sprint(w.Code, " ", w.Body)
}

const where = `"messages":[{"role":"user","content":[{"type":"text","text":"Where?"}]}]`

func TestRepliesAndRefusals(t *testing.T) {
	routes := http.NewServeMux()
	Handle(routes, scripted.Env(scripted.Says("<search>é</search>", "<answer>Bath</answer>"), scripted.Finds("in Bath", "other")), "m", 1)
	const cited = `"citations":[{"id":"A","title":"A","text":"in Bath","query":"é","holds_answer":true},{"id":"B"`
	for body, wants := range map[string][]string{
		where: {"200 ", `"finish_reason":"stop"`, `"content":"Bath"`, cited},
		where + `,"stream":true,"stream_options":{"include_usage":true}`: {
			`200 data: {"choices":[{"delta":{"reasoning_content":"\u003csearch\u003eé`,
			`"role":"assistant"`, `"delta":{"content":"Bath"}`, cited, `"usage":{`, "}\n\ndata: [DONE]\n\n",
		},
		where + `,"n":2`:            {"400 ", "must be 1"},
		where + `,"temperature":-1`: {"400 ", "temperature"},
		`"messages":[]`:             {"400 ", "must end with"},
		`"messages":[{"role":"user","content":[{"type":"image_url"}]}]`:                            {"400 ", "only text"},
		`"stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("x", 5000) + `"}]`: {"400 ", "no room to answer"},
	} {
		got := post(t.Context(), routes, "{"+body+"}")
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%.80s: got %s, which lacks %s", body, got, want)
			}
		}
	}
}

// trimming drops a space at the start of a text, as SentencePiece does.
type trimming struct{ scripted.Tokenizer }

func (trimming) Decode(tokens []int32) string { return strings.TrimPrefix(scripted.Text(tokens), " ") }

func TestAStreamJoinsUpToThePlainReply(t *testing.T) {
	env := scripted.Env(scripted.Says("one", " añañañ"), nil)
	env.Tokenizer = trimming{}
	env.Turns, env.TurnTokens = 1, len(" añañañ")-1 // which cuts the last letter in two
	routes := http.NewServeMux()
	Handle(routes, env, "m", 1)
	reasoning := func(body string) (text string) {
		for _, found := range regexp.MustCompile(`"reasoning_content":"(.*?)"`).FindAllStringSubmatch(post(t.Context(), routes, body), -1) {
			text += found[1]
		}
		return text
	}
	const want = "one Again. añaña\uFFFD"
	if plain, streamed := reasoning("{"+where+"}"), reasoning("{"+where+`,"stream":true}`); plain != want || streamed != want {
		t.Errorf("the plain reply is %q, and the stream %q", plain, streamed)
	}
}

// stalling samples until its request is given up.
type stalling chan struct{}

func (s stalling) Sample(ctx context.Context, _ lm.Request) ([]lm.Completion, error) {
	s <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAClientThatLeavesFreesItsPlace(t *testing.T) {
	routes, began := http.NewServeMux(), make(stalling)
	Handle(routes, scripted.Env(began, nil), "m", 1)
	for _, body := range []string{where, where + `,"stream":true`, where} {
		ctx, leave := context.WithCancel(t.Context())
		ended := make(chan string)
		go func() { ended <- post(ctx, routes, "{"+body+"}") }()
		select {
		case <-began:
		case got := <-ended:
			t.Fatalf("the place was not free: %s", got)
		}
		if got := post(ctx, routes, "{"+where+"}"); !strings.HasPrefix(got, "429 ") {
			t.Errorf("a full queue gave %s", got)
		}
		leave()
		<-ended
	}
}
