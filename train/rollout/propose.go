package rollout

import (
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

// Proposing returns the environment and the task of an episode that is to write a question about a
// document. The task's one paragraph is the document as it is shown: cut as a hit is, if it is long.
func (e *Env) Proposing(document search.Document) (*Env, *Task, error) {
	shown, err := e.Fit([]search.Hit{{Document: document}})
	task := &Task{Question: dataset.Question{ID: document.ID, Text: Protocol{Passage: "{heading}{text}"}.Passages(shown)}}
	for _, hit := range shown {
		task.Paragraphs = append(task.Paragraphs, hit.Document)
	}
	proposing := *e
	proposing.PromptFromData = false
	proposing.Prompt = strings.ReplaceAll(e.ProposerPrompt, "{document}", "{question}")
	return &proposing, task, err
}
