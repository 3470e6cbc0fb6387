// Package simulator is ZeroSearch's search engine: a language model that is told the answer,
// and writes useful or noisy documents.
package simulator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/rollout"
)

// A Searcher serves one task, so it cannot be given another's answer.
type Searcher struct {
	Settings
	Client *chat.Client
	Task   *rollout.Task
	Noise  float64 // the chance that all of a search's documents are noisy
}

// KnowsTheAnswer marks a searcher that evaluation refuses.
func (Searcher) KnowsTheAnswer() {}

// Search implements search.Searcher. If the model fails, the error wraps lm.ErrNoReply.
func (s Searcher) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	seed := rollout.SearchSeed(ctx)
	isUseful := rand.New(rand.NewPCG(uint64(seed.Derive("noise")), 0)).Float64() >= s.Noise
	request := lm.ChatRequest{
		Messages:    s.Messages(s.Task, query, top, isUseful),
		MaxTokens:   s.ReplyTokens,
		Temperature: s.Temperature,
		Seed:        seed.Derive("documents"),
	}
	return chat.Ask(ctx, s.Client, request, func(r lm.Reply) ([]search.Hit, error) { return readHits(r, top, isUseful) })
}

// readHits leaves out a last document that was cut off.
func readHits(r lm.Reply, top int, isUseful bool) (hits []search.Hit, err error) {
	texts := heading.Split(r.Text, -1)[1:]
	if r.CutOff && len(texts) > 0 {
		texts = texts[:len(texts)-1]
	}
	for _, text := range texts {
		if line := oneLine(text); line != "" && len(hits) < top {
			id := fmt.Sprint(quality(isUseful), "-", len(hits)+1)
			hits = append(hits, search.Hit{Document: search.Document{ID: id, Text: line}})
		}
	}
	if hits == nil {
		return nil, errors.New(`no whole document starts with "Doc 1:"`)
	}
	return hits, nil
}

var heading = regexp.MustCompile(`\**\bDoc \d+\**:\**`)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func quality(isUseful bool) string {
	if isUseful {
		return "useful"
	}
	return "noisy"
}

// Messages asks for the documents of one search.
func (s Settings) Messages(task *rollout.Task, query string, count int, isUseful bool) []lm.Message {
	prompt := s.NoisyPrompt
	if s.Tuned {
		prompt = s.TunedPrompt
	} else if isUseful {
		prompt = s.UsefulPrompt
	}
	return chat.Messages(prompt,
		"query", oneLine(query),
		"question", task.Text,
		"answer", task.Answers[0],
		"count", strconv.Itoa(count),
		"quality", quality(isUseful),
	)
}

// Reply words hits as a simulator is to write them.
func Reply(hits []search.Hit) lm.Message {
	return lm.Message{Role: "assistant", Content: rollout.Protocol{Passage: "Doc {number}: {heading}{text}\n"}.Passages(hits)}
}
