package rollout

import (
	"context"
	"errors"

	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/internal/thought"
)

// An Env is where episodes are played. Training, evaluation and asking all use it, so
// that they see the same tokens. It is safe for concurrent use.
type Env struct {
	Protocol
	Sampler        lm.Sampler
	Tokenizer      lm.Tokenizer
	Searcher       search.Searcher
	OwnTools       map[Tool]OwnTool
	Temperature    float64
	ProposerPrompt string  // takes {document}
	EndOfReply     []int32 // what follows an assistant's message in a conversation that is imitated

	// Watch, if set, is given the tokens of actions and observations as they come.
	Watch func(tokens []int32)
}

// ErrNoRoom is the cause when a prompt fills the context.
var ErrNoRoom = errors.New("no room to answer")

// Root starts a tree with a task's prompt, which must leave room for an action.
func (e *Env) Root(ctx context.Context, task *Task, seed lm.Seed) (*Turn, error) {
	if err := ctx.Err(); err != nil { // since the prompts of a whole file are checked in one go
		return nil, err
	}
	root := &Turn{Seed: seed}
	// Limits that no observation fits are refused here, and not at the first search.
	if err := e.observe(root, nil); err != nil {
		return nil, err
	}
	messages, err := e.opening(ctx, root, task)
	if err != nil {
		return nil, err
	}
	if root.Observation, err = e.promptWithTools(messages); err != nil {
		return nil, err
	}
	room, err := e.room(root)
	if err == nil && room < 1 {
		err = task.errorf("the prompt has %d tokens, which leaves %w in a context of %d: raise episode.context",
			root.length(), ErrNoRoom, e.Context)
	}
	return root, err
}

// room returns how many tokens an action after t can have before the context is full.
func (e *Env) room(t *Turn) (int, error) {
	room := e.Context - t.length()
	if !e.mayForceAnswer() || t.forcesAnswer {
		return room, nil
	}
	forced, err := e.forcing(&Turn{Text: thought.Opening}) // after which it is longest
	return room - len(forced) - e.AnswerTokens, err
}

// forcing returns the observation that makes the policy answer after t.
func (e *Env) forcing(t *Turn) ([]int32, error) {
	if e.isNative() {
		return e.forcingNatively(t)
	}
	return e.encodeOwn(e.ForcedAnswer)
}

// Branch samples the next actions after parent that the numbers name, from one prefill.
// The sampler keeps them cached until ctx ends, so give each episode a context of its own.
func (e *Env) Branch(ctx context.Context, parent *Turn, numbers ...int) ([]*Turn, error) {
	room, err := e.room(parent)
	if err != nil {
		return nil, err
	}
	request := lm.Request{
		Context: parent.Tokens(), Tree: parent.Path()[0].Seed, MaxTokens: min(e.TurnTokens, room),
		Temperature: e.Temperature, Stop: e.Stops(), KeepUntil: ctx.Done(),
	}
	opened := ""
	if parent.forcesAnswer {
		opened = Answer.opening()
		request.MaxTokens = min(e.AnswerTokens, room)
	}
	for _, number := range numbers {
		request.Seeds = append(request.Seeds, parent.Seed.Derive(number))
	}
	if e.Watch != nil {
		request.Watch = func(_ int, tokens []int32) { e.Watch(tokens) }
	}
	actions, err := e.Sampler.Sample(ctx, request)
	if err != nil {
		return nil, err
	}
	turns := make([]*Turn, len(actions))
	for i, action := range actions {
		text := thought.Whole(e.Tokenizer, parent.Observation, action.Tokens)
		turns[i] = &Turn{Parent: parent, Seed: request.Seeds[i], Action: action, Text: text}
		if !e.isNative() {
			turns[i].Call = e.parseCall(opened + text)
		} else if err := e.readNative(turns[i]); err != nil {
			return nil, err
		}
	}
	return turns, nil
}

// Execute replies to a turn's action, or ends the episode there.
func (e *Env) Execute(ctx context.Context, t *Turn) error {
	room, err := e.room(t)
	isLast := len(t.Path())-1 > e.Turns
	switch {
	case err != nil:
	case t.Parent.forcesAnswer:
		t.End = ContextFull
	case t.Call.Tool == Answer:
		t.End = Answered
	case room < 1 && (isLast || e.OnFullContext != Forget):
		err = e.overflow(t)
	case isLast:
		t.End = OutOfTurns
	default:
		err = e.replyWithin(ctx, t)
	}
	t.EndLeftOut = t.Action.Finish == lm.EndToken && t.End == "" && !e.isClosed(t)
	if err == nil && e.Watch != nil {
		e.Watch(t.Observation)
	}
	return err
}

// replyWithin ends the episode if a simulator fails, and takes back a reply that fills the room that is left.
func (e *Env) replyWithin(ctx context.Context, t *Turn) error {
	switch err := e.reply(ctx, t); {
	case errors.Is(err, lm.ErrNoReply):
		t.End = SearchFailed
		t.failure = err
		return nil
	case err != nil:
		return err
	}
	if err := e.forget(t); err != nil {
		return err
	}
	if room, err := e.room(t); err != nil || room > 0 {
		return err
	}
	return e.overflow(t)
}

func (e *Env) reply(ctx context.Context, t *Turn) (err error) {
	if t.IsNative {
		return e.replyToEach(ctx, t, e.runCall)
	}
	switch t.Call.Tool {
	case Search:
		return e.search(ctx, t, t.Call.Argument)
	case Open:
		return e.open(ctx, t)
	case Find:
		return e.find(t)
	}
	if tool, isOwn := e.OwnTools[t.Call.Tool]; isOwn {
		return e.callOwn(ctx, t, tool)
	}
	t.Observation, err = e.encodeOwn(e.Reminder)
	return err
}

// overflow takes back the reply to t, for which there is no room.
func (e *Env) overflow(t *Turn) (err error) {
	t.TakeBackReply()
	t.forcesAnswer = e.mayForceAnswer()
	if t.forcesAnswer {
		t.Observation, err = e.forcing(t)
	} else {
		t.End = ContextFull
	}
	return err
}

// Play plays a task to the end n times, all at once, so that searching overlaps decoding.
func (e *Env) Play(ctx context.Context, task *Task, seed lm.Seed, n int) (Group, error) {
	root, err := e.Root(ctx, task, seed)
	if err != nil {
		return nil, err
	}
	group := make(Group, n)
	err = Each(ctx, n, func(ctx context.Context, i int) (err error) {
		group[i], err = e.playOne(ctx, task, root, i)
		return err
	})
	return group, err
}

// playOne plays the episode with this number among those that share the root.
func (e *Env) playOne(ctx context.Context, task *Task, root *Turn, number int) (Attempt, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	last := root
	for last.End == "" {
		turns, err := e.Branch(ctx, last, number)
		if err != nil {
			return Attempt{}, err
		}
		last = turns[0]
		if err := e.Execute(ctx, last); err != nil {
			return Attempt{}, err
		}
	}
	a := Attempt{Task: task, First: last.Path()[1], Last: last, Excluded: last.End == ContextFull && e.OnFullContext == LeaveOut}
	if last.failure != nil {
		a.Fail(last.failure)
	}
	return a, nil
}

// Each runs work for 0 to n−1, all at once, and returns the first error, which cancels the
// rest. Start concurrent episodes with it, nested as you like: a deterministic sampler waits
// for all of them before each round, so they must not wait for one another.
func Each(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	return lockstep.Each(ctx, n, work)
}
