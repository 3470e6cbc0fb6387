package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
)

// opening returns the messages that start a task's episodes. If they show passages, it gives those to the root.
func (e *Env) opening(ctx context.Context, root *Turn, task *Task) ([]lm.Message, error) {
	if e.PromptFromData {
		asksForTags := func(m dataset.Message) bool { return Search.isPairedIn(m.Content) }
		if e.isNative() && slices.ContainsFunc(task.Prompt, asksForTags) {
			return nil, task.errorf(`the question's "prompt" asks for <search> tags, which call nothing under episode.protocol=native`)
		}
		return task.ownPrompt()
	}
	if template.Has(e.Prompt, "passages") {
		if e.Searcher == nil {
			return nil, errors.New("episode.prompt holds {passages}, but there is no index to search")
		}
		if err := e.search(ctx, root, task.Text); err != nil {
			return nil, err
		}
	}
	prompt := e.DescribeOwnTools() + template.Fill(e.own(e.Prompt), "question", e.quote(task.Text), "passages", e.ownPassages(root.Hits))
	messages := []lm.Message{{Role: "user", Content: prompt}}
	if e.System != "" {
		messages = append([]lm.Message{{Role: "system", Content: e.own(e.System)}}, messages...)
	}
	return messages, nil
}

func (t *Task) ownPrompt() (messages []lm.Message, err error) {
	isWhole := len(t.Prompt) > 0
	for _, m := range t.Prompt {
		// Qwen's templates leave out a message of any other role, and say nothing.
		if !slices.Contains([]string{"system", "user", "assistant", "tool"}, m.Role) {
			return nil, t.errorf(`a message of the question's "prompt" has the role %q, and not system, user, assistant or tool`, m.Role)
		}
		messages = append(messages, lm.Message{Role: m.Role, Content: m.Content})
		isWhole = isWhole && m.Content != ""
	}
	if !isWhole {
		return nil, t.errorf(`the question has no "prompt" that is a text, or a list of messages with a "role" and a "content": ` +
			"set episode.prompt_from_data=false to use episode.prompt")
	}
	return messages, nil
}
