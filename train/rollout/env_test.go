package rollout_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

const (
	lookUp = "<search>q</search>" // 7 tokens
	answer = "<answer>a</answer>" // 7 tokens
)

// play plays one episode, whose prompt has 9 tokens unless the environment's is changed.
func play(t rapid.TB, env *rollout.Env) rollout.Attempt {
	t.Helper()
	group, err := env.Play(context.Background(), scripted.Task("Why?"), 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return group[0]
}

// transcript puts what was sampled in brackets.
func transcript(a rollout.Attempt) (text string) {
	for _, turn := range a.Turns() {
		text += "[" + scripted.Text(turn.Action.Tokens) + "]" + scripted.Text(turn.Observation)
	}
	return text
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestAnEpisode(t *testing.T) {
	searcher := scripted.Finds("one", "two", "three", "four")
	env := scripted.Env(scripted.Says("Hm.", lookUp+" junk", answer+" junk"), searcher)
	var watched []int32
	env.System, env.Watch = "Be brief.", func(tokens []int32) { watched = append(watched, tokens...) }
	a := play(t, env)

	want := "[Hm.] Again.[<search>q</search>]<information>1A one\n2B two\n3C three</information>[<answer>a</answer>]"
	if transcript(a) != want {
		t.Errorf("got  %q\nwant %q", transcript(a), want)
	}
	got, _ := a.Answer()
	if got != "a" || a.Last.End != rollout.Answered || a.Searches() != 1 || !slices.Equal(searcher.Queries, []string{"q"}) {
		t.Errorf("answer %q, end %q, %d searches for %q", got, a.Last.End, a.Searches(), searcher.Queries)
	}
	prompt := slices.Concat(
		[]int32{scripted.System}, scripted.Tokens("Be brief."),
		[]int32{scripted.User}, scripted.Tokens("Q: Why?"),
		[]int32{scripted.Assistant},
	)
	watched = slices.DeleteFunc(watched, func(token int32) bool { return token == scripted.End })
	if got := a.Last.Tokens(); !slices.Equal(got, append(prompt, watched...)) {
		t.Errorf("the episode is %v, want the prompt %v and then what was watched, %v", got, prompt, watched)
	}
}

func TestNothingFollowsAnEndToken(t *testing.T) {
	for name, c := range map[string]struct {
		context int
		follows string
	}{"a reminder": {4096, " Again."}, "a forced answer": {34, " <answer>"}} {
		sampler := scripted.Says("Hm.")
		env := scripted.Env(sampler, nil)
		env.Turns = 1
		env.Context = c.context
		a := play(t, env)

		want := slices.Concat(sampler.Requests[0].Context, scripted.Tokens("Hm."+c.follows))
		if got := sampler.Requests[1].Context; !slices.Equal(got, want) {
			t.Errorf("%s: went on from %v, want %v", name, got, want)
		}
		want = slices.Concat(want, scripted.Tokens("Hm."), []int32{scripted.End})
		restored, err := a.Record().Attempt(nil)
		if err != nil || !slices.Equal(a.Last.Tokens(), want) || !slices.Equal(restored.Last.Tokens(), want) {
			t.Errorf("%s: got %v, and from its record %v (%v), want %v", name, a.Last.Tokens(), restored.Last.Tokens(), err, want)
		}
	}
}

func TestCalls(t *testing.T) {
	invalid := rollout.Call{Tool: rollout.Invalid}
	for action, want := range map[string]rollout.Call{
		"<search> two\nlines\n</search>":                    {Tool: rollout.Search, Argument: "two\nlines"},
		"<search></search>":                                 {Tool: rollout.Search},
		"<answer>北京</answer>!":                              {Tool: rollout.Answer, Argument: "北京"},
		"<answer>a</answer><answer>b</answer>":              {Tool: rollout.Answer, Argument: "a"},
		"<answer>a</answer><search>q</search>":              {Tool: rollout.Answer, Argument: "a"},
		"<search>q</search><answer>a</answer>":              {Tool: rollout.Search, Argument: "q"},
		"<think>I use <answer>.</think><answer>a</answer>":  {Tool: rollout.Answer, Argument: "a"},
		"<think>No <search> now.</think><answer>a</answer>": {Tool: rollout.Answer, Argument: "a"},

		"": invalid, "<answer>a": invalid, "q</search>": invalid, "<search>q</answer>": invalid, "<SEARCH>q</SEARCH>": invalid,
	} {
		if got := play(t, scripted.Env(scripted.Says(action), scripted.Finds())).First.Call; got != want {
			t.Errorf("%q is %+v, want %+v", action, got, want)
		}
	}
}

func TestSampledTokensAreKeptAsTheyAre(t *testing.T) {
	for _, c := range []struct {
		name, script, kept, query string
		split                     func(string) []int32
	}{
		{"a split that encoding would not give", "<think>x</think>" + lookUp + "junk", "<think>x</think>" + lookUp, "q", scripted.Bytes},
		{"a tag that ends inside a token", lookUp + "\njunk", lookUp + "\n", "q", scripted.Tokens},
		{"bytes that are not UTF-8", "\xff<search>\xe5\x8c</search>", "\xff<search>\xe5\x8c</search>", "\uFFFD", scripted.Tokens},
	} {
		sampler, searcher := scripted.Says(c.script, answer), scripted.Finds("p")
		sampler.Split = c.split
		a := play(t, scripted.Env(sampler, searcher))

		want := slices.Concat(sampler.Requests[0].Context, c.split(c.kept), scripted.Tokens("<information>1A p</information>"))
		if got := sampler.Requests[1].Context; !slices.Equal(got, want) || !slices.Equal(searcher.Queries, []string{c.query}) {
			t.Errorf("%s: searched for %q and went on from %v, want %q and %v", c.name, searcher.Queries, got, c.query, want)
		}
		var stored rollout.Record
		line, err := json.Marshal(a.Record())
		if err == nil {
			err = json.Unmarshal(line, &stored)
		}
		if err != nil || !reflect.DeepEqual(stored, a.Record()) || !slices.Equal(stored.Turns[0].ActionTokens, c.split(c.kept)) {
			t.Errorf("%s: stored as %s, with error %v", c.name, line, err)
		}
	}
}

func TestFourSearchesAndFiveGenerationsAtMost(t *testing.T) {
	for _, c := range []struct {
		name     string
		actions  []string
		searches int
		end      rollout.EndReason
	}{
		{"the fifth search is not run", []string{lookUp}, 4, rollout.OutOfTurns},
		{"an empty query is sent", []string{"<search></search>"}, 4, rollout.OutOfTurns},
		{"an invalid action uses a turn", []string{"Hm.", lookUp}, 3, rollout.OutOfTurns},
		{"so does one that is cut off", []string{"<answer>" + strings.Repeat("a", 600) + "</answer>", lookUp}, 3, rollout.OutOfTurns},
		{"the fifth action may answer", []string{lookUp, lookUp, lookUp, lookUp, answer}, 4, rollout.Answered},
	} {
		sampler, searcher := scripted.Says(c.actions...), scripted.Finds(answer)
		a := play(t, scripted.Env(sampler, searcher))
		if len(sampler.Requests) != 5 || len(searcher.Queries) != c.searches || a.Searches() != c.searches ||
			a.Last.End != c.end || a.Last.Observation != nil {
			t.Errorf("%s: %d generations, %d searches (%d counted), end %q: %s",
				c.name, len(sampler.Requests), len(searcher.Queries), a.Searches(), a.Last.End, transcript(a))
		}
	}
}

func TestRequestsOfAGroup(t *testing.T) {
	seedsOf := func(seed lm.Seed) (seeds []lm.Seed) {
		sampler := scripted.Says(lookUp, answer)
		env := scripted.Env(sampler, scripted.Finds())
		env.Temperature = 0.7
		if _, err := env.Play(t.Context(), scripted.Task("Why?"), seed, 3); err != nil {
			t.Fatal(err)
		}
		for _, r := range sampler.Requests {
			seeds = append(seeds, r.Seeds...)
			if r.Temperature != 0.7 || r.MaxTokens != 500 {
				t.Errorf("asked for %d tokens at temperature %v", r.MaxTokens, r.Temperature)
			}
			select {
			case <-r.KeepUntil:
			default:
				t.Error("a finished episode is still kept in the cache")
			}
		}
		slices.Sort(seeds)
		return seeds
	}
	first, again, other := seedsOf(1), seedsOf(1), seedsOf(2)
	distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, other))))
	if !slices.Equal(first, again) || len(distinct) != 12 {
		t.Errorf("every action should have a seed of its own, and the same on a rerun: %v, then %v, and under another seed %v",
			first, again, other)
	}
}

func TestBranchSharesOnePrefill(t *testing.T) {
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string { return fmt.Sprint(c.Seed) }}
	env := scripted.Env(sampler, nil)
	root := &rollout.Turn{Observation: scripted.Tokens("Why?")}
	three, err := env.Branch(t.Context(), root, 0, 1, 2)
	if err != nil || len(three) != 3 || len(sampler.Requests) != 1 {
		t.Fatalf("%d turns from %d requests, error %v", len(three), len(sampler.Requests), err)
	}
	if alone, err := env.Branch(t.Context(), root, 2); err != nil || alone[0].Text != three[2].Text || three[0].Text == three[2].Text {
		t.Errorf("an action should depend on its number, and not on its siblings (error %v)", err)
	}
}

func TestPlaceholdersInDataStayText(t *testing.T) {
	env := scripted.Env(scripted.Says(lookUp, answer), scripted.Finds("{title} {question} {passages}"))
	env.Prompt = "{passages} | {question}"
	group, err := env.Play(t.Context(), scripted.Task("{passages} 100%d {question}"), 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	want := "1A {title} {question} {passages} | {passages} 100%d {question}" + lookUp +
		"<information>1A {title} {question} {passages}</information>" + answer
	if got := scripted.Text(group[0].Last.Tokens()); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAFailedSearchIsAnErrorAndNotAnObservation(t *testing.T) {
	env := scripted.Env(scripted.Says(lookUp), &scripted.Searcher{Err: errors.New("the index is closed")})
	_, err := env.Play(t.Context(), scripted.Task("Why?"), 1, 4)
	expectError(t, err, `searching for "q": the index is closed`)
}

func TestAPromptMustLeaveRoom(t *testing.T) {
	task := rollout.Tasks(&dataset.File{Path: "100%s.jsonl", Questions: []dataset.Question{{Text: "Why?", Line: 7}}})[0]
	// A forced answer holds back 4 tokens to open it and 16 to write it.
	for choice, shortest := range map[rollout.FullContext]int{rollout.ScoreZero: 10, rollout.LeaveOut: 10, rollout.ForceAnswer: 30} {
		env := scripted.Env(nil, nil)
		env.OnFullContext, env.Context = choice, shortest
		if _, err := env.Root(t.Context(), task, 1); err != nil {
			t.Errorf("%s: %v", choice, err)
		}
		env.Context--
		_, err := env.Root(t.Context(), task, 1)
		expectError(t, err, "100%s.jsonl:7: the prompt has 9 tokens")
	}
}

func TestAFullContext(t *testing.T) {
	ramble := strings.Repeat("x", 99)
	for _, c := range []struct {
		choice             rollout.FullContext
		first, second      string
		transcript, answer string
	}{
		{rollout.ForceAnswer, lookUp, "a</answer>", "[" + lookUp + "] <answer>[a</answer>]", "a"},
		{rollout.ForceAnswer, ramble, "a</answer>", "[" + ramble[:11] + "] <answer>[a</answer>]", "a"},
		{rollout.ForceAnswer, lookUp, ramble, "[" + lookUp + "] <answer>[" + ramble[:16] + "]", ""},
		{rollout.ForceAnswer, lookUp, lookUp, "[" + lookUp + "] <answer>[" + lookUp + "]", ""},
		{rollout.ScoreZero, lookUp, answer, "[" + lookUp + "]", ""},
		{rollout.ScoreZero, ramble, answer, "[" + ramble[:31] + "]", ""},
		{rollout.LeaveOut, lookUp, answer, "[" + lookUp + "]", ""},
	} {
		env := scripted.Env(scripted.Says(c.first, c.second), scripted.Finds(ramble))
		env.OnFullContext, env.Context = c.choice, 40
		a := play(t, env)
		if got, _ := a.Answer(); transcript(a) != c.transcript || got != c.answer {
			t.Errorf("%s: %q answers %q, want %q and %q", c.choice, transcript(a), got, c.transcript, c.answer)
		}
		if a.Last.End != rollout.ContextFull || a.Excluded != (c.choice == rollout.LeaveOut) || a.Searches() != 0 || a.First.Hits != nil {
			t.Errorf("%s: end %q, excluded %v, %d searches, hits %v", c.choice, a.Last.End, a.Excluded, a.Searches(), a.First.Hits)
		}
	}
}

func TestEveryEpisodeEndsWithinItsLimits(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		lookUp, lookUp, "<search>", "</search>", "<answer>", "</answer>", "a few words ", "北京", "\xff", "\n",
	})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 12), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		between := func(low, high int, name string) int { return rapid.IntRange(low, high).Draw(t, name) }
		actions := rapid.SliceOfN(text, 1, 6).Draw(t, "actions")
		env := scripted.Env(nil, scripted.Finds(rapid.SliceOfN(text, 0, 4).Draw(t, "passages")...))
		env.Turns, env.TurnTokens, env.AnswerTokens = between(0, 4, "turns"), between(1, 60, "turn tokens"), between(1, 16, "answer tokens")
		env.ObservationTokens = between(6, 80, "observation tokens")
		for _, env.OnFullContext = range []rollout.FullContext{rollout.ForceAnswer, rollout.ScoreZero, rollout.LeaveOut} {
			// Trying every context meets every boundary.
			for env.Context = 30; env.Context < 100; env.Context++ {
				env.Sampler = scripted.Says(actions...)
				a, generations := play(t, env), env.Turns+1
				if a.Last.End == rollout.ContextFull && env.OnFullContext == rollout.ForceAnswer {
					generations++
				}
				if a.Last.End == "" || len(a.Last.Tokens()) > env.Context || len(a.Turns()) > generations || a.Searches() > env.Turns {
					t.Fatalf("%s in %d: end %q after %d tokens: %q",
						env.OnFullContext, env.Context, a.Last.End, len(a.Last.Tokens()), transcript(a))
				}
			}
		}
	})
}
