package model

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/lm"
)

// seeds counts from 0, which is harder on the noise than well-mixed seeds are.
func seeds(n int) (list []lm.Seed) {
	for i := range n {
		list = append(list, lm.Seed(i))
	}
	return list
}

// text returns tokens that are the same for a seed, and never special.
func text(seed uint64, length int) []int32 {
	random, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, length)
	for i := range tokens {
		tokens[i] = 3 + random.Int32N(256)
	}
	return tokens
}

func sample(t *testing.T, m lm.Sampler, r lm.Request) []lm.Completion {
	t.Helper()
	completions, err := m.Sample(t.Context(), r)
	check(t, err)
	return completions
}

func assertSamplerAgreesWithTrainer(t *testing.T, m *Model, tolerance float64) {
	t.Helper()
	prompt := text(1, 50) // sampling carries it past the cache's first span
	var decoded []float32
	var batch []lm.Sequence
	for _, c := range sample(t, m, lm.Request{Context: prompt, Seeds: seeds(3), MaxTokens: 40, Temperature: 0.7}) {
		decoded = append(decoded, c.LogProbs...)
		batch = append(batch, predicting(slices.Concat(prompt, c.Tokens), len(prompt)))
	}
	assertClose(t, "decode against trainer", decoded, score(t, m, lm.Policy, 0.7, batch...), tolerance)
}

func TestDecodePrefillAndTrainerAgree(t *testing.T) {
	for _, name := range architectures {
		t.Run(name, func(t *testing.T) {
			m := open(t, fixture(name), Options{Slots: 3})
			assertSamplerAgreesWithTrainer(t, m, 1e-4)

			// Noise follows the position, so a prefill of the first i tokens leads to the same next one.
			r := lm.Request{Context: text(2, 40), Seeds: seeds(1), MaxTokens: 40, Temperature: 1}
			decoded := sample(t, m, r)[0]
			var prefilled lm.Completion
			for i := range decoded.Tokens {
				m.Forget()
				soFar := slices.Concat(r.Context, decoded.Tokens[:i])
				c := sample(t, m, lm.Request{Context: soFar, Seeds: r.Seeds, MaxTokens: 1, Temperature: 1})[0]
				prefilled.Tokens = append(prefilled.Tokens, c.Tokens...)
				prefilled.LogProbs = append(prefilled.LogProbs, c.LogProbs...)
			}
			if !slices.Equal(prefilled.Tokens, decoded.Tokens) {
				t.Fatalf("prefill gives %v, decode %v", prefilled.Tokens, decoded.Tokens)
			}
			assertClose(t, "prefill against decode", prefilled.LogProbs, decoded.LogProbs, 1e-4)
		})
	}
}

// The fixtures have two layers, which would hide a layer that reads another's cache.
func TestADeepModelDecodesAsItTrains(t *testing.T) {
	const config = `{"model_type": "qwen3", "vocab_size": 320, "hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 5,
		"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 128}`
	dir := t.TempDir()
	tokenizer, err := os.ReadFile(filepath.Join(fixture("qwen2"), "tokenizer.json"))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "tokenizer.json"), tokenizer, 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o644))
	check(t, Initialize(dir, 1))
	assertSamplerAgreesWithTrainer(t, open(t, dir, Options{Slots: 3}), 1e-4)
}

// play runs 12 episodes of three uneven turns at once, four to a prompt, with searches of random length.
func play(t *testing.T, m *Model) (episodes [12][]lm.Completion) {
	t.Helper()
	m.Forget()
	check(t, lockstep.Each(t.Context(), len(episodes), func(ctx context.Context, i int) error {
		over := make(chan struct{})
		defer close(over)
		tokens := slices.Concat(text(0, 20), text(uint64(1+i/4), 5+9*(i/4)))
		for turn := range 3 {
			time.Sleep(rand.N(2 * time.Millisecond))
			r := lm.Request{Context: tokens, Seeds: []lm.Seed{lm.Seed(i)}, MaxTokens: 3 + (5*i+turn)%17, Temperature: 1, KeepUntil: over}
			completions, err := m.Sample(ctx, r)
			if err != nil {
				return err
			}
			episodes[i] = append(episodes[i], completions[0])
			tokens = slices.Concat(tokens, completions[0].Tokens, text(uint64(100+i), 1+i))
		}
		return nil
	}))
	return episodes
}

func TestSamplesDoNotDependOnSlotsOrChunk(t *testing.T) {
	want := play(t, open(t, fixture("qwen3"), Options{Slots: 1, DecodeChunk: 1}))
	for _, o := range []Options{{Slots: 5, DecodeChunk: 3}, {Slots: 16, DecodeChunk: 32}} {
		for i, episode := range play(t, open(t, fixture("qwen3"), o)) {
			for turn, c := range episode {
				if !slices.Equal(c.Tokens, want[i][turn].Tokens) {
					t.Fatalf("%d slots, episode %d, turn %d: %v, want %v", o.Slots, i, turn, c.Tokens, want[i][turn].Tokens)
				}
			}
		}
	}
}

func TestAQuarterOfThePagesGivesTheSameSamples(t *testing.T) {
	if os.Getenv("FORAGE_TEST_DEVICE") == "cuda" {
		t.Skip("a GPU's pages are too large for these short episodes to be paused")
	}
	roomy := openOn(t, testDevice(t, true), fixture("qwen3"), Options{Slots: 12})
	want, wanted := play(t, roomy), 0
	for i, episode := range want {
		wanted += 2*(1+i) + len(episode[0].Tokens) + len(episode[1].Tokens) + len(episode[2].Tokens) // that no other episode has
	}
	wanted += 20 + 5 + 14 + 23 // of the prompts
	cramped := openOn(t, testDevice(t, true), fixture("qwen3"), Options{Slots: 12, CacheTokens: wanted / 4})
	var got, exact []float32
	for i, episode := range play(t, cramped) {
		for turn, c := range episode {
			if !slices.Equal(c.Tokens, want[i][turn].Tokens) {
				t.Fatalf("episode %d, turn %d: %v, want %v", i, turn, c.Tokens, want[i][turn].Tokens)
			}
			got = append(got, c.LogProbs...)
			exact = append(exact, want[i][turn].LogProbs...)
		}
	}
	assertClose(t, "log-probabilities", got, exact, 1e-4)
	once, _ := roomy.TokensComputed()
	if again, _ := cramped.TokensComputed(); again <= once {
		t.Errorf("a cache of %d tokens prefilled %d, and a whole one %d, so no episode was paused", wanted/4, again, once)
	}
}

func TestDeterministicSamplesMatchToTheBit(t *testing.T) {
	m := openOn(t, testDevice(t, true), fixture("qwen2"), Options{Slots: 5})
	want := play(t, m)
	for range 30 {
		for i, got := range play(t, m) {
			if !reflect.DeepEqual(got, want[i]) {
				t.Fatalf("episode %d is\n%v, and was\n%v", i, got, want[i])
			}
		}
	}
}

func TestSamplesFollowTheSoftmax(t *testing.T) {
	const draws, temperature = 20000, 0.5
	m := open(t, fixture("qwen2"), Options{Slots: 256, Context: 16})
	prompt, counts := text(3, 6), make([]float64, m.policy[0].Tokens)
	for _, c := range sample(t, m, lm.Request{Context: prompt, Seeds: seeds(draws), MaxTokens: 1, Temperature: temperature}) {
		if int(c.Tokens[0]) >= len(counts) {
			t.Fatalf("sampled %d, a padding row of the head", c.Tokens[0])
		}
		counts[c.Tokens[0]]++
	}
	var batch []lm.Sequence
	for token := range int32(len(counts)) {
		batch = append(batch, predicting(append(slices.Clone(prompt), token), len(prompt)))
	}

	var chiSquared, bins, pooledCount, pooledMean float64
	for token, logProb := range score(t, m, lm.Policy, temperature, batch...) {
		pooledCount += counts[token]
		pooledMean += draws * math.Exp(float64(logProb))
		if pooledMean >= 10 {
			chiSquared += (pooledCount - pooledMean) * (pooledCount - pooledMean) / pooledMean
			bins++
			pooledCount, pooledMean = 0, 0
		}
	}
	t.Logf("chi-squared is %.0f on %.0f bins", chiSquared, bins)
	if deviations := (chiSquared - (bins - 1)) / math.Sqrt(2*(bins-1)); !(math.Abs(deviations) < 3.5) {
		t.Errorf("that is %.1f standard deviations from its mean", deviations)
	}
}

func TestRowsStopOnTheTokenThatCompletesAStopString(t *testing.T) {
	m := open(t, fixture("llama"), Options{Slots: 4})
	tokenizer := m.checkpoint.Tokenizer
	r := lm.Request{Context: text(4, 10), Seeds: seeds(24), MaxTokens: 100, Temperature: 2}
	var endedByToken, endedInside int
	for i, free := range sample(t, m, r) {
		if free.Finish == lm.EndToken {
			endedByToken++
		}
		for at, token := range free.Tokens {
			if isEnd := slices.Contains([]int32{0, 2}, token); isEnd != (at == len(free.Tokens)-1 && free.Finish == lm.EndToken) {
				t.Fatalf("completion %v finished with %s", free.Tokens, free.Finish)
			}
		}
		// A stop string of the two tokens before one of several bytes, and its first byte.
		last := slices.IndexFunc(free.Tokens, func(token int32) bool { return len(tokenizer.Bytes(token)) > 1 })
		if last < 2 {
			continue
		}
		ending := free.Tokens[last-2:]
		stop := string(slices.Concat(tokenizer.Bytes(ending[0]), tokenizer.Bytes(ending[1]), tokenizer.Bytes(ending[2])[:1]))
		stopped := lm.Request{Context: r.Context, Seeds: r.Seeds[i : i+1], MaxTokens: 100, Temperature: 2, Stop: []string{stop}}
		got := sample(t, m, stopped)[0]
		if !slices.Equal(got.Tokens, free.Tokens[:last+1]) || got.Finish != lm.StopString {
			t.Errorf("stopping at %q gave %v (%s), want %v", stop, got.Tokens, got.Finish, free.Tokens[:last+1])
		}
		endedInside++
	}
	if endedByToken == 0 || endedInside == 0 {
		t.Errorf("%d rows met an end token and %d a stop string; the test needs both", endedByToken, endedInside)
	}
}

func TestPrefixesArePrefilledOnce(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{Slots: 8})
	prompt := text(5, 60)
	completions := sample(t, m, lm.Request{Context: prompt, Seeds: seeds(8), MaxTokens: 10, Temperature: 1})
	if prefilled, _ := m.TokensComputed(); prefilled != 59 {
		t.Errorf("eight completions prefilled %d tokens, want 59", prefilled)
	}
	if !slices.ContainsFunc(completions, func(c lm.Completion) bool { return c.Tokens[0] != completions[0].Tokens[0] }) {
		t.Error("the forks all start with the same token")
	}
	sample(t, m, lm.Request{Context: slices.Concat(prompt, completions[3].Tokens, text(6, 20)), Seeds: seeds(1), MaxTokens: 5})
	if prefilled, _ := m.TokensComputed(); prefilled != 59+20 {
		t.Errorf("an observation of 20 tokens prefilled %d", prefilled-59)
	}
}

func TestAnUpdateDropsCachedPrefixes(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{Slots: 3, Training: fullTuning()})
	assertSamplerAgreesWithTrainer(t, m, 1e-4)
	_, err := m.Update(t.Context(), []lm.Sequence{predicting(text(7, 30), 1)}, lm.Objective{Likelihood: true}, 0.05)
	check(t, err)
	assertSamplerAgreesWithTrainer(t, m, 1e-4)
}

func TestBadRequestsAreRefusedAndHarmNothing(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{})
	for want, r := range map[string]lm.Request{
		"do not fit the context of 128": {Context: text(1, 120), Seeds: seeds(1), MaxTokens: 9},
		"outside the vocabulary":        {Context: []int32{280}, Seeds: seeds(1), MaxTokens: 1},
		"needs a context":               {Seeds: seeds(1), MaxTokens: 1},
		"stop string is empty":          {Context: text(1, 2), Seeds: seeds(1), MaxTokens: 1, Stop: []string{""}},
	} {
		if _, err := m.Sample(t.Context(), r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for _, decoded := m.TokensComputed(); decoded == 0; _, decoded = m.TokensComputed() {
		}
		cancel()
	}()
	huge := lm.Request{Context: text(1, 2), Seeds: seeds(100000), MaxTokens: 100, Temperature: 1}
	if _, err := m.Sample(ctx, huge); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled request gave %v", err)
	}
	if got := sample(t, m, lm.Request{Context: text(1, 120), Seeds: seeds(1), MaxTokens: 8}); len(got[0].Tokens) == 0 {
		t.Error("a request that just fills the context gave nothing")
	}
}
