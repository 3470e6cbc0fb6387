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
	if env.Temperature = s.Temperature; s.Samples > 1 && s.Temperature == 0 {
		env.Temperature = 1 // greedy samples would all be the same
	}
	switch mode {
	case Agent:
		return &env, nil
	case Chain, Decompose:
		env.ObservationTokens = max(env.ObservationTokens, min((env.Turns+1)*env.ObservationTokens, env.Context/2))
		fallthrough
	case RAG:
		env.Prompt, env.SnippetBytes = s.RAGPrompt, 0
	case Closed:
		env.Prompt = s.ClosedPrompt
	default:
		return nil, fmt.Errorf("unknown mode %q: use agent, rag, rag-cot, rag-decompose or closed", mode)
	}
	env.Turns, env.OwnTools = 0, nil
	return &env, nil
}

// A shelf is a searcher that gives all that has been gathered.
type shelf []search.Hit

func (s shelf) Search(context.Context, string, int) ([]search.Hit, error) { return s, nil }

// A gatherer collects passages for one question, with queries that the model writes.
type gatherer struct {
	env   *rollout.Env
	task  *rollout.Task
	seed  lm.Seed
	found shelf
}

var (
	firstSentence = regexp.MustCompile(`^[^\n]*?(\w\w[.!?]\s|[。\n]|$)`)
	listMark      = regexp.MustCompile(`^\s*(\d+[.)]|[-*•])\s+`)
)

// gather searches for the question, and then up to rounds times more.
func (s Settings) gather(ctx context.Context, g gatherer, mode Mode, rounds int) (shelf, error) {
	err := g.look(ctx, g.task.Text)
	if mode == Decompose && err == nil {
		var list string
		list, err = g.write(ctx, s.DecomposePrompt, g.task.Text)
		for line := range strings.Lines(list) {
			if query := strings.TrimSpace(listMark.ReplaceAllString(line, "")); query != "" && rounds > 0 && err == nil {
				rounds, err = rounds-1, g.look(ctx, query)
			}
		}
	}
	for reasoning := g.task.Text; mode == Chain && rounds > 0 && err == nil; rounds-- {
		var text string
		text, err = g.write(ctx, s.ChainPrompt, reasoning)
		sentence := strings.TrimSpace(firstSentence.FindString(text))
		if err != nil || sentence == "" || strings.Contains(strings.ToLower(sentence), "answer is") {
			break
		}
		reasoning, err = reasoning+"\n"+sentence, g.look(ctx, sentence)
	}
	return g.found, err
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
	ctx, over := context.WithCancel(ctx)
	defer over()
	writer, task := *g.env, *g.task
	writer.Prompt, writer.Searcher, task.Text, g.seed = prompt, g.found, question, g.seed.Derive("gather")
	root, err := writer.Root(ctx, &task, g.seed)
	if errors.Is(err, rollout.ErrNoRoom) && question != g.task.Text {
		return "", nil
	} else if err != nil {
		return "", err
	}
	turns, err := writer.Branch(ctx, root, 0)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(turns[0].Text), nil
}
