package hook

import (
	"context"
	"errors"

	"github.com/forage/forage/train/rollout"
)

// Tool is the Call of a [rollout.OwnTool]. The hook is not told the question's answers.
func (h *Hook) Tool(ctx context.Context, call rollout.Call) (string, error) {
	var reply struct {
		echo
		Text *string `json:"text"`
	}
	err := h.call(ctx, map[string]any{"version": version, "tool": call.Tool, "argument": call.Argument}, &reply, func() error {
		if reply.Text == nil {
			return errors.New(`it returned no "text"`)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return *reply.Text, nil
}
