package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/rollout"
)

// SmolLM2-135M's shape, with no end token, so that every sample has its full length.
const (
	smolVocabulary = 49152
	smolConfig     = `{"model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": %d,
		"num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 8192, "tie_word_embeddings": true}`
)

func deviceKind() string { return cmp.Or(os.Getenv("FORAGE_TEST_DEVICE"), "cpu") }

func check(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func tokens(seed, count, vocabulary int) []int32 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, count)
	for i := range list {
		list[i] = random.Int32N(int32(vocabulary))
	}
	return list
}

func seeds(n int) (list []lm.Seed) {
	for i := range n {
		list = append(list, lm.Seed(i))
	}
	return list
}

func load(b *testing.B, o model.Options) *model.Model { return loadLayers(b, 30, o) }

func loadLayers(b *testing.B, layers int, o model.Options) *model.Model {
	dir, words := b.TempDir(), map[string]int{}
	for id := range smolVocabulary {
		words[strconv.Itoa(id)] = id
	}
	tokenizer, err := json.Marshal(map[string]any{
		"model":   map[string]any{"type": "WordLevel", "vocab": words, "unk_token": "0"},
		"decoder": map[string]any{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
	})
	check(b, err)
	check(b, os.WriteFile(filepath.Join(dir, "tokenizer.json"), tokenizer, 0o644))
	check(b, os.WriteFile(filepath.Join(dir, "config.json"), fmt.Appendf(nil, smolConfig, layers), 0o644))
	check(b, model.Initialise(dir, 1))

	checkpoint, err := model.Find(b.Context(), dir, nil)
	check(b, err)
	b.Cleanup(checkpoint.Close)
	d, err := model.OpenDevice(b.Context(), model.DeviceOptions{Kind: deviceKind()})
	check(b, err)
	b.Cleanup(d.Close)
	m, err := model.Load(d, checkpoint, o)
	check(b, err)
	b.Cleanup(m.Close)
	return m
}

// perSecond times work, after one call that compiles it. Each call has a number of its own,
// from which to make tokens that are not cached.
func perSecond(b *testing.B, tokensACall int, work func(call int)) {
	work(0)
	for call := 1; b.Loop(); call++ {
		work(call)
	}
	b.ReportMetric(float64(tokensACall*b.N)/b.Elapsed().Seconds(), "tokens/s")
}

func sample(b *testing.B, m *model.Model, context []int32, n, length int) []lm.Completion {
	completions, err := m.Sample(b.Context(), lm.Request{Context: context, Seeds: seeds(n), MaxTokens: length, Temperature: 1})
	check(b, err)
	return completions
}

// BenchmarkPrefill times a prompt of 1,024 tokens, to its first sampled token.
func BenchmarkPrefill(b *testing.B) {
	m := load(b, model.Options{Context: 2048})
	perSecond(b, 1024, func(call int) { sample(b, m, tokens(call, 1024, smolVocabulary), 1, 1) })
}

// BenchmarkDecode times 64 tokens for each of 32 rows, after a cached prompt of 256.
func BenchmarkDecode(b *testing.B) {
	m := load(b, model.Options{Context: 512, Slots: 32})
	perSecond(b, 32*64, func(int) { sample(b, m, tokens(0, 256, smolVocabulary), 32, 64) })
}

func training() *model.Training {
	return &model.Training{AdamW: kernels.AdamW{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, MaxGradientNorm: 1, Reference: true}
}

func sequence(context, action []int32, advantage float32) lm.Sequence {
	s := lm.Sequence{Tokens: slices.Concat(context, action)}
	for i := range action {
		s.Targets = append(s.Targets, lm.Target{Position: len(context) + i, Weight: 1e-3, Advantage: advantage})
	}
	return s
}

// BenchmarkUpdate times the forward pass, backward pass and optimiser on 1,024 tokens, all trained.
func BenchmarkUpdate(b *testing.B) {
	m := load(b, model.Options{Context: 1024, Training: training()})
	perSecond(b, 1024, func(call int) {
		text := tokens(call, 1024, smolVocabulary)
		_, err := m.Update(b.Context(), []lm.Sequence{sequence(text[:1], text[1:], 0)}, lm.Objective{Likelihood: true}, 1e-6)
		check(b, err)
	})
}

// BenchmarkTrainingStep times a GRPO step with KL: 2 prompts of 256 tokens, 5 samples of 64 tokens each.
func BenchmarkTrainingStep(b *testing.B) {
	m := load(b, model.Options{Context: 320, Slots: 10, MicroBatch: 1152, Training: training()})
	check(b, m.WarmUpSampling())
	perSecond(b, 2*5*(256+64), func(call int) {
		var groups [2][]lm.Sequence
		check(b, rollout.Each(b.Context(), len(groups), func(ctx context.Context, i int) error {
			prompt := tokens(2*call+i, 256, smolVocabulary)
			completions, err := m.Sample(ctx, lm.Request{Context: prompt, Seeds: seeds(5), MaxTokens: 64, Temperature: 1})
			for j, c := range completions {
				groups[i] = append(groups[i], sequence(prompt, c.Tokens, float32(j-2)))
			}
			return err
		}))
		batch := slices.Concat(groups[:]...)
		reference, err := m.Score(b.Context(), batch, lm.Reference, 1)
		check(b, err)
		for i, logProbs := range reference {
			for j, logProb := range logProbs {
				batch[i].Targets[j].ReferenceLogProb = logProb
			}
		}
		_, err = m.Update(b.Context(), batch, lm.Objective{OnPolicy: true, ClipLow: 0.2, ClipHigh: 0.2, KL: 0.001, KLEstimator: lm.K3}, 1e-6)
		check(b, err)
	})
}
