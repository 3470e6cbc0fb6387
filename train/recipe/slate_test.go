package recipe_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func act(thought, tool, argument string) string {
	return "<think>" + thought + "</think><" + tool + ">" + argument + "</" + tool + ">"
}

var verdicts = scoring(map[string]string{
	"think good": "+1", "think dull": "0", "think bad": "-1",
	"query Ada": "1", "query Cork": "0", "answer Avon Avon": "1", "answer Nile Avon": "−1",
})

// Their rewards are 2, 1, 0, −1 and 0.
var firstCandidates = []string{
	act("good", "search", "Ada"), act("dull", "search", "Ada"), act("dull", "search", "Cork"),
	"<think>dull</think>", "<search>Ada</search>",
}

func TestSLATEsTranscript(t *testing.T) {
	second := []string{
		act("good", "answer", "Avon"), act("bad", "answer", "Nile"), act("good", "search", "Cork"),
		act("odd", "search", "Ada"), act("good", "search", "odd"),
	}
	searcher := scripted.Finds("x")
	tasks := []*rollout.Task{scripted.Task("Q", "Avon")}
	r := rehearse(t, inTurn(firstCandidates, second), searcher, verdicts, tasks, "recipe=slate", "slate.choice_temperature=0")
	// In the second group the rewards are 2.05, −1.95 and 1: their mean is 0.36667, and their deviation 2.07384.
	const history = "Q<think>good</think><search>Ada</search>(x)"
	r.expect(t, `
0 candidate: think 1, query 1; A 1.4033; Q[<think>good</think><search>Ada</search>]
0 candidate: think 0, query 1; A 0.5262; Q[<think>dull</think><search>Ada</search>]
0 candidate: think 0, query 0; A -0.3508; Q[<think>dull</think><search>Cork</search>]
0 candidate: think 0, query -1; A -1.2279; Q[<think>dull</think>]
0 candidate: think -1, query 1; A -0.3508; Q[<search>Ada</search>]
1 candidate: think 1, answer 1, bonus 0.05; A 0.8117; `+history+`[<think>good</think><answer>Avon</answer>]
1 candidate: think -1, answer -1, bonus 0.05; A -1.1171; `+history+`[<think>bad</think><answer>Nile</answer>]
1 candidate: think 1, query 0; A 0.3054; `+history+`[<think>good</think><search>Cork</search>]
1 candidate: untrained
1 candidate: untrained
2 trunk: untrained
`)
	m := r.steps[0].Metrics
	if m["em"] != 1 || m["searches"] != 1 || m["chat/failed"] != 2 || math.Abs(m["reward"]-3.1/8) > 1e-9 || len(searcher.Queries) != 1 {
		t.Errorf("after the queries %q: %v", searcher.Queries, m)
	}
	for _, s := range r.updates[0].Batch {
		if got := float64(s.Targets[0].Weight) * float64(len(s.Targets)); math.Abs(got-1.0/8) > 1e-6 {
			t.Errorf("a candidate's tokens weigh %v in all", got)
		}
	}
}

func TestSLATEContinuesACandidateBySoftmax(t *testing.T) {
	const trees = 1500
	order := map[lm.Seed]string{}
	for i := range trees {
		for j, action := range firstCandidates {
			order[lm.Seed(1).Derive("play", 1, i).Derive(j)] = action
		}
	}
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string { return order[c.Seed] }}
	r := rehearse(t, sampler, scripted.Finds("x"), verdicts, tasksNamed("a"), "recipe=slate", "episode.turns=1", "questions=1500")
	shares := make([]float64, 5)
	for _, group := range r.steps[0].Groups {
		for i, a := range group {
			if a.Continued {
				shares[i] += 1.0 / trees
			}
		}
	}
	for i, want := range []float64{0.6793, 0.1940, 0.0554, 0.0158, 0.0554} {
		if math.Abs(shares[i]-want) > 3*math.Sqrt(want*(1-want)/trees) {
			t.Errorf("the candidates were continued %.4f of the time", shares)
		}
	}
}

func TestSLATEsAblations(t *testing.T) {
	tasks := []*rollout.Task{scripted.Task("Q", "Avon")}
	honest := func() lm.Sampler { return inTurn(firstCandidates[:1], []string{act("good", "answer", "Avon")}) }
	rehearse(t, honest(), scripted.Finds("x"), verdicts, tasks, "recipe=slate", "samples=1").expect(t, `
0 candidate: think 1, query 1; A 0.0000; Q[<think>good</think><search>Ada</search>]
1 candidate: think 1, answer 1, bonus 0.05; A 0.0000; Q<think>good</think><search>Ada</search>(x)[<think>good</think><answer>Avon</answer>]
2 trunk: untrained
`)
	whole := []string{"recipe=slate", "samples=1", "slate.truncate=false"}
	rehearse(t, honest(), scripted.Finds("x"), verdicts, tasks, whole...).expect(t, `
0 : think 1, query 1, answer 1, bonus 0.05; A 3.0500; Q[`+firstCandidates[0]+`](x)[<think>good</think><answer>Avon</answer>]
`)
	// Searching for ever earns less than answering, and the search that is never run is not judged.
	rehearse(t, scripted.Says(firstCandidates[0]), scripted.Finds("x"), verdicts, tasks, append(whole, "episode.turns=1")...).expect(t, `
0 : think 1, query 0; A 1.0000; Q[<think>good</think><search>Ada</search>](x)[<think>good</think><search>Ada</search>]
`)
	guesses := inTurn([]string{"<answer>Avon</answer>", "<answer>Nile</answer>"})
	unjudged := []string{"reward.em=1", "reward.judge.think=0", "reward.judge.query=0", "reward.judge.answer=0"}
	rehearse(t, guesses, nil, nil, tasks, append(unjudged, "recipe=slate", "samples=2")...).expect(t, `
0 candidate: em 1, think 0, answer 0, bonus 0.075; A 0.7071; Q[<answer>Avon</answer>]
0 candidate: em 0, think 0, answer 0, bonus 0.075; A -0.7071; Q[<answer>Nile</answer>]
1 trunk: untrained
`)
	expectError(t, rehearse(t, nil, nil, nil, tasks, "recipe=slate", "reward.keys=1").err, "reward.keys applies to whole episodes")
	expectError(t, rehearse(t, nil, nil, nil, tasks, "recipe=slate", "reward.gain=1").err, "slate.truncate=false")
	failed := rehearse(t, honest(), scripted.Finds("x"), scoring(nil), tasks, "recipe=slate", "chat.max_failure_rate=0.5")
	expectError(t, failed.err, "the server is down")
}

// A gathering samples for nobody until so many requests wait.
type gathering struct {
	lm.Sampler
	wanted  int64
	arrived atomic.Int64
	isFull  chan struct{}
}

func (g *gathering) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	if g.arrived.Add(1) == g.wanted {
		close(g.isFull)
	}
	select {
	case <-g.isFull:
		return g.Sampler.Sample(ctx, r)
	case <-time.After(10 * time.Second):
		return nil, errors.New("the other questions were not played meanwhile")
	}
}

func TestSLATEGrowsAllItsTreesAtOnceUnlessSlotsAreSet(t *testing.T) {
	sampler := &gathering{Sampler: guesser(), wanted: 3, isFull: make(chan struct{})}
	approve := func(string) string { return "<score>1</score>" }
	if r := rehearse(t, sampler, scripted.Finds(), approve, tasksNamed("abc"), "recipe=slate", "questions=3"); r.err != nil {
		t.Error(r.err)
	}
}
