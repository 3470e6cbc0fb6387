package model

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/lm"
)

func flat(completions []lm.Completion) (all lm.Completion) {
	for _, c := range completions {
		all.Tokens = append(all.Tokens, c.Tokens...)
		all.LogProbs = append(all.LogProbs, c.LogProbs...)
	}
	return all
}

func TestTheReferenceModelSamplesAsAFreshModelDoes(t *testing.T) {
	for _, c := range []struct {
		name, fixture string
		slots         int
		training      *Training
	}{{"full", "qwen3", 3, fullTuning()}, {"lora", "qwen2", 2, loraTuning()}, {"one slot", "qwen3", 1, fullTuning()}} {
		t.Run(c.name, func(t *testing.T) {
			r := lm.Request{Context: text(1, 50), Seeds: seeds(min(c.slots, 2)), MaxTokens: 20, Temperature: 1}
			// Being deterministic makes requests that are sent together share their rounds.
			m := openOn(t, testDevice(t, true), fixture(c.fixture), Options{Slots: c.slots, Training: c.training})
			update(t, m, readExpected(t, c.fixture), 0.05)
			trained := flat(sample(t, m, r))
			fresh := flat(sample(t, open(t, fixture(c.fixture), Options{Slots: c.slots}).Frozen(), r))
			if slices.Equal(trained.Tokens, fresh.Tokens) {
				t.Fatal("the update changed no sample")
			}

			for _, together := range [][]lm.Sampler{{m.Frozen()}, {m}, {m, m.Frozen()}, {m.Frozen(), m, m.Frozen()}} {
				got := make([][]lm.Completion, len(together))
				check(t, lockstep.Each(t.Context(), len(together), func(ctx context.Context, i int) (err error) {
					got[i], err = together[i].Sample(ctx, r)
					return err
				}))
				for i, sampler := range together {
					want := fresh
					if sampler == m {
						want = trained
					}
					if tokens := flat(got[i]).Tokens; !slices.Equal(tokens, want.Tokens) {
						t.Fatalf("request %d of %d gave %v, want %v", i, len(together), tokens, want.Tokens)
					}
					assertClose(t, "log-probabilities", flat(got[i]).LogProbs, want.LogProbs, 1e-4)
				}
			}
		})
	}
}

func TestFrozenNeedsAReference(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{Training: &Training{}})
	_, err := m.Frozen().Sample(t.Context(), lm.Request{Context: text(1, 2), Seeds: seeds(1), MaxTokens: 1})
	if !errors.Is(err, errNoReference) || !errors.Is(m.WarmUpFrozen(), errNoReference) {
		t.Errorf("got %v", err)
	}
}

// consult runs episodes that ask a judge, half of them keeping their slots, and logs every chunk
// in the order in which it was decoded. Pairs of episodes ask the two the same thing.
func consult(t *testing.T, policy, judge lm.Sampler) (log []string) {
	t.Helper()
	var logging sync.Mutex
	check(t, lockstep.Each(t.Context(), 8, func(ctx context.Context, i int) error {
		over := make(chan struct{})
		defer close(over)
		for turn := range 4 {
			time.Sleep(rand.N(time.Millisecond))
			pair := uint64(i / 2)
			r := lm.Request{Context: text(pair, 20+5*turn), Seeds: []lm.Seed{lm.Seed(pair)}, MaxTokens: 3 + (5*i+turn)%17, Temperature: 1}
			r.Watch = func(_ int, tokens []int32) {
				logging.Lock()
				defer logging.Unlock()
				log = append(log, fmt.Sprint(i, tokens))
			}
			sampler := judge
			if (i+turn)%2 == 0 {
				sampler = policy
				if i < 4 {
					r.KeepUntil = over
				}
			}
			if _, err := sampler.Sample(ctx, r); err != nil {
				return err
			}
		}
		return nil
	}))
	return log
}

func TestAnEpisodeThatKeepsTheOnlySlotCanAskTheReferenceModel(t *testing.T) {
	var logs [2][]string
	for i, deterministic := range []bool{false, true} {
		m := openOn(t, testDevice(t, deterministic), fixture("qwen3"), Options{Training: fullTuning()})
		logs[i] = slices.Sorted(slices.Values(consult(t, m, m.Frozen())))
	}
	if !slices.Equal(logs[0], logs[1]) {
		t.Errorf("sampled %v, and when deterministic %v", logs[0], logs[1])
	}
}

func TestRoundsWithAJudgeComeInAFixedOrder(t *testing.T) {
	m := openOn(t, testDevice(t, true), fixture("qwen2"), Options{Slots: 5, Training: fullTuning()})
	other := openOn(t, testDevice(t, true), fixture("qwen2"), Options{Slots: 5})
	for name, judge := range map[string]lm.Sampler{"the reference model": m.Frozen(), "a second model": other} {
		run := func() []string {
			m.Forget()
			other.Forget()
			return consult(t, m, judge)
		}
		want := run()
		for range 10 {
			if got := run(); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: decoded\n%v, and before\n%v", name, got, want)
			}
		}
	}
}
