package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

func open(t *testing.T, command, url string, timeout float64) *Hook {
	h, err := Open("reward", command, url, Settings{Folder: "../../examples/hooks", Timeout: timeout, Concurrency: 2}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

// searched is one episode, of a search and an answer.
func searched(t *testing.T) rollout.Group {
	task := scripted.Task("Where?", "Bath")
	task.Extra = map[string]json.RawMessage{"level": []byte("3")}
	env := scripted.Env(scripted.Says("<search>q</search>", "<answer>Bath</answer>"), scripted.Finds("one"))
	group, err := env.Play(t.Context(), task, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return group
}

func TestTheExampleRewardAnswersEachGroup(t *testing.T) {
	h := open(t, "python3 reward.py 0.25", "", 60)
	err := rollout.Each(t.Context(), 20, func(ctx context.Context, i int) error {
		group := slices.Repeat(searched(t), i+1)
		if err := h.Reward(ctx, 1, group); err != nil || fmt.Sprint(group[i].Reward) != "[{thrift -0.25 }]" {
			return errors.Join(err, fmt.Errorf("got %v", group[i].Reward))
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestTheExampleToolIsCalledAndItsTextIsContext(t *testing.T) {
	sampler := scripted.Says("<think></think><years>1756 to 1791</years> and on", "<think></think><answer>35</answer>")
	env := scripted.Env(sampler, nil)
	env.OwnTools = map[rollout.Tool]rollout.OwnTool{"years": {Call: open(t, "python3 years.py", "", 60).Tool}}
	group, err := env.Play(t.Context(), scripted.Task("How long?"), 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	first := group[0].First
	if !strings.Contains(scripted.Text(first.Parent.Observation), "between <years> and </years>.\nQ: How long?") ||
		scripted.Text(first.Observation) != "<information>35 years</information>" ||
		!reward.WellFormed(group[0]) || group[0].Searches() != 0 {
		t.Errorf("got %q", scripted.Text(group[0].Last.Tokens()))
	}
}

func TestAURLGetsTheWholeGroup(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, want := range []string{
			`"version":1`, `"step":7`, `"text":"Where?","answers":["Bath"]`,
			`"extra":{"level":3}`, `"action_tokens":[60,`, `"hits":[{"id":"A"`,
		} {
			if !strings.Contains(string(body), want) {
				t.Errorf("%s lacks %s", body, want)
			}
		}
		fmt.Fprint(w, `{"episodes":[{"reward":{"em":2,"short":true},"turn_rewards":[0.5,0],"turn_advantages":[1,-1],"note":"why"}]}`)
	}))
	defer server.Close()
	group := append(searched(t), rollout.Attempt{Failure: "not shown"})
	group[0].Reward = []rollout.Part{{Name: "em", Value: 1}}
	err := open(t, "", server.URL, 60).Reward(t.Context(), 7, group)
	got := fmt.Sprint(group[0].Parts(), group[0].First.Reward, group[0].TurnAdvantages, err)
	if got != "[{em 3 } {short 1 why} {turns 0.5 }] 0.5 [1 -1] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestAFailureIsReportedWithTheHooksOwnOutput(t *testing.T) {
	replies := func(line string) string { return "read l; echo '" + line + "'; cat >/dev/null" }
	for command, want := range map[string]string{
		"read l; exit 3":     "ended without a reply (exit status 3)",
		"sleep 600 & wait":   "no reply in",
		"no-such-program-42": "not found",

		replies(`loading model`):                                 `replied "loading model"`,
		replies(`{"episodes":[{"reward":NaN}]}`):                 "returned NaN",
		replies(`{"episodes":[{"turn_rewards":[0,-Infinity]}]}`): "returned -Infinity",
		replies(`{"episodes":[{"reward":{"a":null}}]}`):          "returned null",
		replies(`{"episodes":[{"reward":"1"}]}`):                 "not a number",
		replies(`{"episodes":[{"reward":1e300}]}`):               "1e300 is not a number between -1e15 and 1e15",
		replies(`{"episodes":[{"rewards":1}]}`):                  `unknown field "rewards"`,
		replies(`{"episodes":[{}]}`):                             `returned no "reward"`,
		replies(`{"episodes":[{"turn_advantages":[1]}]}`):        `"turn_advantages" needs one number for each of the 2 turns, and has 1`,
		replies(`{"episodes":[{"turn_rewards":[1,2,3]}]}`):       `"turn_rewards" needs one number for each of the 2 turns, and has 3`,
		replies(`{"episodes":[]}`):                               "and returned 0",
		replies(`{"id":7,"episodes":[{"reward":1}]}`):            `has the "id" 7, and the request had 1`,
		replies(`{"error":"no key"}`):                            "reported an error: no key",

		replies(`{"episodes":[{"token_advantages":[[1]]}]}`):                      `one list for each of the 2 turns, and has 1`,
		replies(`{"episodes":[{"token_advantages":[[1],[1]]}]}`):                  `"action_tokens" of turn 1, and has 1`,
		replies(`{"episodes":[{"token_advantages":[[null],[]]}]}`):                "returned null",
		replies(`{"episodes":[{"metrics":{"a":null}}]}`):                          "returned null",
		replies(`{"episodes":[{"token_advantages":[],"turn_advantages":[1,1]}]}`): "returned both",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			timeout := 60.0
			if strings.HasPrefix(command, "sleep") {
				timeout = 0.5
			}
			group := searched(t)
			err := open(t, `printf 'its %s\n' words >&2; `+command, "", timeout).Reward(t.Context(), 1, group)
			if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "its words") || group[0].Reward != nil {
				t.Errorf("got %v", err)
			}
		})
	}
}

// toolOf runs a shell's commands, in which say gives a reply.
func toolOf(t *testing.T, script string) (call func() (string, error)) {
	h := open(t, `say() { echo '{"text":"'$1'"}'; }; `+script, "", 60)
	<-h.children // so that one process gets every request
	t.Cleanup(func() { h.children <- &child{} })
	return func() (string, error) { return h.Tool(t.Context(), rollout.Call{Tool: "echo"}) }
}

func TestALineTooManyIsNeverTakenForAReply(t *testing.T) {
	const sound = "for i in 1 2 3 4; do read l; say right; done; read l; "
	for name, script := range map[string]string{
		"in one write":                 `while read l; do printf '{"text":"right"}\n{"text":"stray"}\n'; done`,
		"every time":                   "while read l; do say right; say stray; done",
		"before any request":           "say stray; sleep 600",
		"once, and before it reads on": sound + "say right; sleep 0.2; say stray; sleep 600",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			call := toolOf(t, script)
			for range 6 {
				text, err := call()
				if errors.Is(err, errSurplus) && strings.HasPrefix(err.Error(), "reward.command (say()") {
					return
				}
				if text != "right" || err != nil {
					t.Fatalf("got %q and %v", text, err)
				}
			}
			t.Error("it was not noticed")
		})
	}
}

func TestAHookMayEchoItsRequestsID(t *testing.T) {
	call := toolOf(t, `python3 -c '
import json, sys
for line in sys.stdin:
    id = json.loads(line)["id"]
    print(json.dumps({"id": id, "text": str(id)}))'`)
	for _, want := range []string{"1", "2"} {
		if text, err := call(); text != want || err != nil {
			t.Errorf("got %q and %v, want %s", text, err, want)
		}
	}
}

func TestANoteIsKeptWhenNoPartIsNew(t *testing.T) {
	a := rollout.Attempt{Reward: []rollout.Part{{Name: "em", Value: 1}}}
	verdict{Reward: parts{"em": new(number(2))}, Note: "why"}.apply(&a)
	if got := fmt.Sprint(a.Reward); got != "[{em 3 } {hook 0 why}]" {
		t.Errorf("got %s", got)
	}
}

func TestAReplyThatIsLeftOverIsFoundAtTheEnd(t *testing.T) {
	for lastWords, want := range map[string]error{`{"text":"stray"}`: errSurplus, `{"calls":1}`: nil, "done": nil} {
		script := `while read l; do echo '{"text":"right"}'; done; echo '` + lastWords + `'`
		h, err := Open("reward", script, "", Settings{Timeout: 60, Concurrency: 2}, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		_, err = h.Tool(t.Context(), rollout.Call{Tool: "echo"})
		h.Close()
		if err != nil || !errors.Is(h.Err(), want) {
			t.Errorf("with %s, the call gave %v, and closing %v", lastWords, err, h.Err())
		}
	}
}

func TestAFolderThatIsGoneIsNamed(t *testing.T) {
	h, err := Open("reward", "cat", "", Settings{Folder: "gone", Timeout: 60, Concurrency: 1}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	if _, err := h.Tool(t.Context(), rollout.Call{Tool: "echo"}); err == nil || !strings.Contains(err.Error(), "set hooks.folder") {
		t.Errorf("got %v", err)
	}
}
