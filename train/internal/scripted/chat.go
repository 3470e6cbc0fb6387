package scripted

import (
	"context"
	"fmt"

	"github.com/forage/forage/model/lm"
)

// Fail is the reply with which a Chat's script makes a request fail.
const Fail = "\x00"

// A Chat replies to the last message of each request as its script says.
type Chat func(message string) string

// Reply implements lm.Chat.
func (c Chat) Reply(_ context.Context, r lm.ChatRequest) (lm.Reply, error) {
	text := c(r.Messages[len(r.Messages)-1].Content)
	if text == Fail {
		return lm.Reply{}, fmt.Errorf("%w: the server is down", lm.ErrNoReply)
	}
	return lm.Reply{Text: text}, nil
}
