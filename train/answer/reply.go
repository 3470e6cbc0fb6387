package answer

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/rollout"
)

// A reply is written whole, or as server-sent events.
type reply struct {
	w           http.ResponseWriter
	heading     object
	isStreaming bool
}

type playFunc func(context.Context) (rollout.Group, error)

// stream sends the episode as reasoning while it is played.
func (r *reply) stream(ctx context.Context, env *rollout.Env, play playFunc) (group rollout.Group, err error) {
	// The sampler must never wait for a client, and an episode has no more pieces than tokens.
	pieces := make(chan []int32, env.Context+env.Turns+2)
	env.Watch = func(tokens []int32) { pieces <- slices.Clone(tokens) }
	go func() {
		defer close(pieces)
		group, err = play(ctx)
	}()
	text := decoding{tokenizer: env.Tokenizer}
	for tokens := range pieces {
		text.held = append(text.held, tokens...)
		if next := text.next(); next != "" && !strings.HasSuffix(next, "\uFFFD") {
			r.delta(object{"reasoning_content": next}, nil)
			text.sent, text.held = text.held, nil
		}
	}
	if rest := text.next(); rest != "" && err == nil {
		r.delta(object{"reasoning_content": rest}, nil)
	}
	return group, err
}

// A decoding holds tokens back until they end on a whole character.
type decoding struct {
	tokenizer  lm.Tokenizer
	sent, held []int32 // the last that were sent, and those since
}

// next decodes the held tokens after the sent ones, since some tokenizers drop a space at the start of a text.
func (d decoding) next() string {
	return strings.TrimPrefix(d.tokenizer.Decode(slices.Concat(d.sent, d.held)), d.tokenizer.Decode(d.sent))
}

func (r *reply) delta(delta object, finish any) {
	if !r.isStreaming {
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
		r.isStreaming = true
		delta["role"] = "assistant"
	}
	r.event(r.with(object{"object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}))
}

func (r *reply) with(fields object) object {
	maps.Copy(fields, r.heading)
	return fields
}

func (r *reply) event(value any) {
	text, isText := value.(string)
	if !isText {
		encoded, _ := json.Marshal(value) // of plain values
		text = string(encoded)
	}
	_ = webserve.Send(r.w, []byte("data: "+text+"\n\n")) // whose failure ends the request's context
}

func (r *reply) fail(status int, err error) {
	if r.isStreaming {
		r.event(object{"error": object{"message": err.Error()}})
	} else {
		webserve.Refuse(r.w, status, err)
	}
}

func (r *reply) finish(a rollout.Attempt, tokenizer lm.Tokenizer, asked request) {
	answer, isGiven := a.Answer()
	finish := "stop"
	if !isGiven {
		finish = "length"
	}
	var episode []int32 // as it is streamed
	sampled := 0
	for _, turn := range a.Turns() {
		episode = slices.Concat(episode, turn.Action.Tokens, turn.Observation)
		sampled += len(turn.Action.Tokens)
	}
	total := len(a.First.Parent.Observation) + len(episode)
	usage := object{"prompt_tokens": total - sampled, "completion_tokens": sampled, "total_tokens": total}
	r.heading["citations"] = citationsOf(a)
	if !asked.Stream {
		reasoning := tokenizer.Decode(episode)
		message := object{"role": "assistant", "content": answer, "reasoning_content": reasoning}
		choice := object{"index": 0, "message": message, "finish_reason": finish}
		webserve.Write(r.w, http.StatusOK, r.with(object{"object": "chat.completion", "usage": usage, "choices": []object{choice}}))
		return
	}
	r.delta(object{"content": answer}, nil)
	r.delta(object{}, finish)
	if asked.StreamOptions.IncludeUsage {
		r.event(r.with(object{"object": "chat.completion.chunk", "choices": []object{}, "usage": usage}))
	}
	r.event("[DONE]")
}
