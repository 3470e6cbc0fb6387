package synth

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Reason says why an item was dropped. It is empty for one that is kept.
type Reason string

// The reasons that pipelines share.
const (
	NoEvidence Reason = "no_gold_documents"
	NoReply    Reason = "no_reply"
	Unreadable Reason = "unreadable_reply"
)

// A Pipeline holds what making data with a model needs. Run again with the same cache in its
// writer, it repeats no call that was answered.
type Pipeline struct {
	Settings
	Protocol rollout.Protocol
	Seed     lm.Seed
	Writer   *chat.Client
	Label    string       // names the writer in the output
	Progress func()       // called after each question
	Match    reward.Match // by which answers are compared
}

// A Yield is what a pipeline made of its input.
type Yield[T any] struct {
	Kept    []T
	Dropped []Drop
	Stages  []Stage
}

// A Drop is an item that was left out.
type Drop struct {
	ID       string `json:"id"` // of the question that it came from
	Question string `json:"question"`
	Reason   Reason `json:"reason"`
	Item     any    `json:"item,omitempty"` // as far as it had been made
	Detail   string `json:"detail,omitempty"`
}

// A Stage counts the items that got this far.
type Stage struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// A Labelled row is a question that a model or rules wrote, wholly or in part.
type Labelled struct {
	dataset.Row
	ModelLabelled bool     `json:"model_labelled"`
	LabelledBy    string   `json:"labelled_by,omitempty"`
	SubQuestions  []string `json:"sub_questions,omitempty"`
	Anchor        string   `json:"anchor_id,omitempty"`
	// DocumentGroup, from 1, is shared by all the questions that were made from one document.
	DocumentGroup int `json:"document_group,omitempty"`
}

func (p Pipeline) label(q dataset.Question) Labelled {
	return Labelled{Row: q.Row(), ModelLabelled: p.Writer != nil, LabelledBy: p.Label}
}

// A trail is one question's way through a pipeline.
type trail[T any] struct {
	*rollout.Task
	kept    []T
	dropped []Drop
	passed  []string // a stage's name for each item that reached it
}

func (t *trail[T]) pass(stage string) { t.passed = append(t.passed, stage) }

func (t *trail[T]) drop(reason Reason, item any, format string, args ...any) {
	t.dropped = append(t.dropped, Drop{t.ID, t.Text, reason, item, fmt.Sprintf(format, args...)})
}

// dropIfFailed turns the failure of one request into a drop, and returns any other error.
func (t *trail[T]) dropIfFailed(err error, item any) error {
	switch {
	case errors.Is(err, chat.ErrUnreadable):
		t.drop(Unreadable, item, "%v", err)
	case errors.Is(err, lm.ErrNoReply):
		t.drop(NoReply, item, "%v", err)
	default:
		return err
	}
	return nil
}

// inFlight bounds the questions at work at once, so that some are finished long before all are.
const inFlight = 256

func forEach[T any](ctx context.Context, items []T, progress func(), work func(context.Context, T) error) error {
	for chunk := range slices.Chunk(items, inFlight) {
		err := rollout.Each(ctx, len(chunk), func(ctx context.Context, i int) error {
			err := work(ctx, chunk[i])
			if err == nil && progress != nil {
				progress()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// follow takes every task through work, and gathers the trails in the order of the tasks.
func follow[T any](
	ctx context.Context, p Pipeline, tasks []*rollout.Task, stages []string, work func(context.Context, *trail[T]) error,
) (y Yield[T], err error) {
	trails := make([]*trail[T], len(tasks))
	for i, task := range tasks {
		trails[i] = &trail[T]{Task: task}
	}
	if err := forEach(ctx, trails, p.Progress, work); err != nil {
		return y, err
	}
	for _, name := range stages {
		y.Stages = append(y.Stages, Stage{Name: name})
	}
	for _, t := range trails {
		y.Kept = append(y.Kept, t.kept...)
		y.Dropped = append(y.Dropped, t.dropped...)
		for _, stage := range t.passed {
			y.Stages[slices.Index(stages, stage)].Count++
		}
	}
	return y, nil
}

// request draws its noise from its own text, so that a question's place in the data does not matter to the cache.
func (p Pipeline) request(temperature float64, prompt string, namesAndValues ...string) lm.ChatRequest {
	messages := chat.Messages(prompt, namesAndValues...)
	return lm.ChatRequest{Messages: messages, MaxTokens: p.ReplyTokens, Temperature: temperature, Seed: p.Seed.Derive(messages)}
}
