package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/forage/forage/search"
)

// An OwnTool is one that a user adds.
type OwnTool struct {
	Description string // stands before the prompt; by default, a line on how to call it
	Call        func(context.Context, Call) (text string, err error)
	// Schema, if set, is the JSON Schema of its arguments under the native protocol. A Call's Argument is then their JSON object.
	Schema string
}

// tools lists all that an action may call.
func (e *Env) tools() []Tool {
	return slices.Concat(toolSets[e.Tools], slices.Sorted(maps.Keys(e.OwnTools)))
}

// DescribeOwnTools returns what stands before the prompt. It says nothing of a tool that has no description, and that
// the prompt already shows. Under the native protocol the chat template lists the tools.
func (e *Env) DescribeOwnTools() (text string) {
	if e.isNative() {
		return ""
	}
	for _, tool := range slices.Sorted(maps.Keys(e.OwnTools)) {
		if description := e.OwnTools[tool].Description; description != "" {
			text += description + "\n"
		} else if !strings.Contains(e.System+e.Prompt, tool.opening()) {
			text += fmt.Sprintf("You also have the tool %s: write its input between %s and %s.\n", tool, tool.opening(), tool.closing())
		}
	}
	return text
}

func (e *Env) callOwn(ctx context.Context, t *Turn, tool OwnTool) error {
	text, err := tool.Call(ctx, t.Call)
	if err != nil {
		return err
	}
	return e.observeOwn(t, []search.Hit{{Document: search.Document{Text: text}}})
}

// observeOwn shows a reply as it is, not as a passage.
func (e *Env) observeOwn(t *Turn, reply []search.Hit) error {
	bare := *e
	bare.Passage = "{text}"
	err := bare.observe(t, reply)
	t.Uncut = nil
	return err
}
