package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/bench/internal/work"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// BenchmarkSLATEUpdate times an update on five candidates of 64 tokens after a history of 1,200,
// with sharing and without. The model has six layers, to keep the second short.
func BenchmarkSLATEUpdate(b *testing.B) {
	var batch []lm.Sequence
	for i := range 5 {
		batch = append(batch, work.Sequence(tokens(0, 1200), tokens(i+1, 64), float32(i-1)))
	}
	var norms []float64
	for _, name := range []string{"shared", "alone"} {
		b.Run(name, func(b *testing.B) {
			o := model.Options{Context: 1280, NoPrefixSharing: name == "alone", Training: work.Training()}
			if name == "shared" {
				o.MicroBatch = 1536
			}
			m := load(b, 6, o)
			perSecond(b, 5*1264, func(int) {
				u, err := m.Update(b.Context(), batch, lm.Objective{OnPolicy: true}, 0)
				check(b, err)
				norms = append(norms, u.GradientNorm)
				if math.Abs(u.GradientNorm/norms[0]-1) > 1e-4 {
					b.Errorf("the gradients' norms differ: %v", norms)
				}
			})
		})
	}
}

// searching reads whatever a random model samples as a search.
type searching struct{ lm.Tokenizer }

func (searching) Decode([]int32) string { return "<think>x</think><search>q</search>" }

func (searching) Search(context.Context, string, int) ([]search.Hit, error) {
	return []search.Hit{{Document: search.Document{Text: "a passage"}}}, nil
}

// An inHouse judge takes slots from the policy's engine, and longer than that is patient.
type inHouse struct {
	judge.Judge
	sampler lm.Sampler
	calls   atomic.Int64
}

func (j *inHouse) Rate(ctx context.Context, _ judge.Case) (judge.Verdict, error) {
	n := int(j.calls.Add(1))
	if n%25 == 0 {
		time.Sleep(300 * time.Millisecond)
	}
	_, err := j.sampler.Sample(ctx, lm.Request{Context: []int32{5}, Seeds: work.Seeds(1), MaxTokens: 4}) // which prefills nothing
	return judge.Verdict{Score: n%3 - 1}, err
}

func TestSLATEComputesEachHistoryOnce(t *testing.T) {
	checkpoint, err := model.Find(t.Context(), "../model/testdata/qwen3", nil)
	check(t, err)
	defer checkpoint.Close()
	d, err := model.OpenDevice(t.Context(), model.DeviceOptions{Kind: deviceKind()})
	check(t, err)
	defer d.Close()
	var tasks []*rollout.Task
	for _, letter := range []string{"x", "y", "z"} {
		tasks = append(tasks, &rollout.Task{Question: dataset.Question{Text: strings.Repeat(letter, 1200), Answers: []string{"a"}}})
	}
	// With one slot the judge must take the history's, so then all that is asked is that the step ends.
	for _, slots := range []int{4, 1} {
		s, err := recipe.Load(false,
			recipe.Set("recipe", "slate"), recipe.Set("steps", 1), recipe.Set("questions", min(slots, 3)),
			recipe.Set("engine.slots", slots), recipe.Set("episode.prompt", "{question}"),
			recipe.Set("episode.context", 1800), recipe.Set("episode.turn_tokens", 16))
		check(t, err)
		m, err := model.Load(d, checkpoint, model.Options{Context: 1800, Slots: slots, MicroBatch: 2048, Training: work.Training()})
		check(t, err)
		defer m.Close()
		tokenizer := searching{checkpoint.Tokenizer}
		env := &rollout.Env{Protocol: s.Episode, Sampler: m, Tokenizer: tokenizer, Searcher: searching{}, Temperature: 1}
		helpers := &recipe.Helpers{Chat: chat.New(nil, "", s.Chat), Judge: &inHouse{sampler: m.Frozen()}}
		loop, err := s.Loop(t.Context(), env, tasks, helpers)
		check(t, err)
		loop.Learner = m
		if slots == 1 {
			_, err := loop.Collect(t.Context(), 1)
			check(t, err)
			continue
		}
		check(t, loop.Run(t.Context(), 1, func(step train.Step) error {
			prefilled, _ := m.TokensComputed()
			played, trained := treeTokens(step.Groups, rollout.Trunk), treeTokens(step.Groups, "")
			computed := step.Metrics["trained_tokens"]
			summary := fmt.Sprintf("prefilled %d of %d distinct tokens, and trained %v of %d", prefilled, played, computed, trained)
			t.Log(summary)
			if float64(prefilled) > 1.1*float64(played) || computed > 1.1*float64(trained) || len(step.Groups) != 5*s.Questions {
				t.Error(summary)
			}
			return nil
		}))
	}
}

// treeTokens counts the distinct prefixes of the candidates, and of the attempts in one more role.
func treeTokens(groups []rollout.Group, also rollout.Role) int {
	nodes := map[[2]int]int{} // by parent and token
	for _, a := range slices.Concat(groups...) {
		if a.Role != rollout.Candidate && a.Role != also {
			continue
		}
		at := 0
		for _, token := range append(a.Last.Parent.Tokens(), a.Last.Action.Tokens...) {
			key := [2]int{at, int(token)}
			if nodes[key] == 0 {
				nodes[key] = len(nodes) + 1
			}
			at = nodes[key]
		}
	}
	return len(nodes)
}
