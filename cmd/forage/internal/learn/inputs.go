package learn

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// With fewer, there is too little to train on and to score.
const (
	leastOwnQuestions  = 5
	leastMadeQuestions = 20
)

// checkInputs finds now what would otherwise stop a later stage.
func (f *folder) checkInputs(ctx context.Context) error {
	for _, name := range f.Documents {
		if _, err := os.Stat(name); err != nil && !strings.ContainsAny(name, ":*?[") { // a hub's file or a pattern
			return err
		}
	}
	scored, err := f.readOwn(ctx, f.EvalData)
	if err != nil {
		return err
	}
	f.Pace.OwnScored = len(rollout.Tasks(scored...))
	f.Pace.Questions = f.agent.Synth.Documents.Count
	if len(f.Data) > 0 {
		f.Pace.Questions, err = f.countEnough(ctx, f.Data)
	}
	return err
}

func (f *folder) readOwn(ctx context.Context, names []string) ([]*dataset.File, error) {
	return f.Machine.QuestionsBy(ctx, recipe.Settings{Columns: f.Columns, SkipBadRows: f.agent.SkipBadRows}, names...)
}

// countEnough counts distinct questions, and refuses too few.
func (f *folder) countEnough(ctx context.Context, names []string) (int, error) {
	read := f.readOwn
	if len(f.Data) == 0 {
		read = func(ctx context.Context, names []string) ([]*dataset.File, error) {
			return f.Machine.Questions(ctx, names...)
		}
	}
	files, err := read(ctx, names)
	if err != nil {
		return 0, err
	}
	questions, groups := map[string]bool{}, map[string]bool{}
	for _, task := range rollout.Tasks(files...) {
		questions[reward.Normalize(task.Text)] = true
		groups[string(task.Extra["document_group"])] = true
	}
	switch count := len(questions); {
	case len(f.Data) > 0 && count < leastOwnQuestions:
		return 0, fmt.Errorf("there are %d distinct questions in %s, and at least %d are needed: "+
			"add some, or leave out --data to have them made", count, strings.Join(names, " and "), leastOwnQuestions)
	case len(f.Data) > 0:
		return count, nil
	case count < leastMadeQuestions:
		return 0, fmt.Errorf("the documents gave only %d questions, and at least %d are needed: "+
			"start again with more documents, or with your own questions as --data", count, leastMadeQuestions)
	case len(groups) < 2:
		return 0, fmt.Errorf("all %d questions come from one document, so none can be held out: "+
			"start again with more documents, or with your own questions as --data", count)
	default:
		return count, nil
	}
}

func countRows(path string) (count int, err error) {
	err = records.Read(path, func(json.RawMessage, int) error {
		count++
		return nil
	})
	return count, err
}
