package eval

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// A Mode says what help the model gets.
type Mode string

// The modes.
const (
	Agent     Mode = "agent"         // it searches, as in training
	RAG       Mode = "rag"           // it is shown what the question itself finds
	Chain     Mode = "rag-cot"       // and what each sentence of its reasoning finds
	Decompose Mode = "rag-decompose" // or what each of its sub-questions finds
	Closed    Mode = "closed"        // none
)

// Env adapts the training environment to a mode's answering.
func (s Settings) Env(env rollout.Env, mode Mode) (*rollout.Env, error) {
	env.Temperature = s.Temperature
	if s.Samples > 1 && s.Temperature == 0 {
		env.Temperature = 1 // greedy samples would all be the same
	}
	switch mode {
	case Agent:
		return &env, nil
	case Chain, Decompose:
		env.ObservationTokens = max(env.ObservationTokens, min((env.Turns+1)*env.ObservationTokens, env.Context/2))
		fallthrough
	case RAG:
		env.Prompt = s.RAGPrompt
		env.SnippetBytes = 0
	case Closed:
		env.Prompt = s.ClosedPrompt
	default:
		return nil, fmt.Errorf("unknown mode %q: use agent, rag, rag-cot, rag-decompose or closed", mode)
	}
	env.PromptFromData = false
	env.Turns = 0
	env.OwnTools = nil
	return &env, nil
}

// gathered is a searcher that gives the same hits for every query.
type gathered []search.Hit

func (s gathered) Search(context.Context, string, int) ([]search.Hit, error) { return s, nil }

// A gatherer collects passages for one question, with queries that the model writes.
type gatherer struct {
	env   *rollout.Env
	task  *rollout.Task
	seed  lm.Seed
	found gathered
}

var (
	firstSentence = regexp.MustCompile(`^[^\n]*?(\w\w[.!?]\s|[。\n]|$)`)
	listMark      = regexp.MustCompile(`^\s*(\d+[.)]|[-*•])\s+`)
)

// gather searches for the question, and then up to rounds times more.
func (s Settings) gather(ctx context.Context, g gatherer, mode Mode, rounds int) (gathered, error) {
	err := g.look(ctx, g.task.Text)
	if err != nil {
		return nil, err
	}
	switch mode {
	case Decompose:
		err = g.decompose(ctx, s.DecomposePrompt, rounds)
	case Chain:
		err = g.reason(ctx, s.ChainPrompt, rounds)
	}
	return g.found, err
}

// decompose searches for the first sub-questions that the model lists.
func (g *gatherer) decompose(ctx context.Context, prompt string, rounds int) error {
	list, err := g.write(ctx, prompt, g.task.Text)
	if err != nil {
		return err
	}
	for line := range strings.Lines(list) {
		query := strings.TrimSpace(listMark.ReplaceAllString(line, ""))
		if query == "" || rounds <= 0 {
			continue
		}
		rounds--
		if err := g.look(ctx, query); err != nil {
			return err
		}
	}
	return nil
}

// reason searches for each sentence of the model's reasoning, until one gives the answer.
func (g *gatherer) reason(ctx context.Context, prompt string, rounds int) error {
	reasoning := g.task.Text
	for range rounds {
		text, err := g.write(ctx, prompt, reasoning)
		if err != nil {
			return err
		}
		sentence := strings.TrimSpace(firstSentence.FindString(text))
		if sentence == "" || strings.Contains(strings.ToLower(sentence), "answer is") {
			return nil
		}
		reasoning += "\n" + sentence
		if err := g.look(ctx, sentence); err != nil {
			return err
		}
	}
	return nil
}

func (g *gatherer) look(ctx context.Context, query string) error {
	hits, err := g.env.Searcher.Search(ctx, query, g.env.Top)
	for _, hit := range hits {
		if !slices.ContainsFunc(g.found, func(old search.Hit) bool { return old.Document == hit.Document }) {
			g.found = append(g.found, hit)
		}
	}
	return err
}

// write returns nothing once the context is full, which ends the gathering.
func (g *gatherer) write(ctx context.Context, prompt, question string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	writer := *g.env
	writer.Prompt = prompt
	writer.Searcher = g.found
	task := *g.task
	task.Text = question
	g.seed = g.seed.Derive("gather")
	root, err := writer.Root(ctx, &task, g.seed)
	if errors.Is(err, rollout.ErrNoRoom) && question != g.task.Text {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	turns, err := writer.Branch(ctx, root, 0)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(writer.Tokenizer.Decode(turns[0].Action.Tokens)), nil
}
