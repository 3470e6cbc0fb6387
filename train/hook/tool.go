package hook

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/forage/forage/train/rollout"
)

// Tool is the Call of a [rollout.OwnTool]. The hook is not told the question's answers.
func (h *Hook) Tool(ctx context.Context, call rollout.Call) (string, error) {
	return h.callTool(ctx, map[string]any{"version": version, "tool": call.Tool, "argument": call.Argument})
}

// ToolWithSchema is Tool for one that has a schema. The hook is also sent the arguments as an object.
func (h *Hook) ToolWithSchema(ctx context.Context, call rollout.Call) (string, error) {
	arguments := json.RawMessage(call.Argument)
	return h.callTool(ctx, map[string]any{"version": version, "tool": call.Tool, "argument": call.Argument, "arguments": arguments})
}

func (h *Hook) callTool(ctx context.Context, request map[string]any) (string, error) {
	var reply struct {
		echo
		Text *string `json:"text"`
	}
	err := h.call(ctx, request, &reply, func() error {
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
