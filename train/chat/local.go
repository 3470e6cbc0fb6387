package chat

import (
	"context"
	"fmt"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/thought"
)

type local struct {
	sampler   lm.Sampler
	tokenizer lm.Tokenizer
	context   int
}

// Local makes a Chat of a sampler that holds context tokens. A prompt that leaves no room for the reply fails.
func Local(s lm.Sampler, t lm.Tokenizer, context int) lm.Chat { return local{s, t, context} }

func (l local) Reply(ctx context.Context, r lm.ChatRequest) (lm.Reply, error) {
	prompt, err := l.tokenizer.Prompt(r.Messages)
	if err != nil {
		return lm.Reply{}, err
	}
	if len(prompt)+r.MaxTokens > l.context {
		return lm.Reply{}, fmt.Errorf("%w: a prompt of %d tokens and a reply of up to %d do not fit in chat.context, which is %d",
			lm.ErrNoReply, len(prompt), r.MaxTokens, l.context)
	}
	request := lm.Request{Context: prompt, Seeds: []lm.Seed{r.Seed}, MaxTokens: r.MaxTokens, Temperature: r.Temperature}
	completions, err := l.sampler.Sample(ctx, request)
	if err != nil {
		return lm.Reply{}, err
	}
	c := completions[0]
	return lm.Reply{
		Text:         thought.Whole(l.tokenizer, prompt, c.Tokens),
		CutOff:       c.Finish == lm.TokenLimit,
		PromptTokens: len(prompt),
		ReplyTokens:  len(c.Tokens),
	}, nil
}
