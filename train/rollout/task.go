package rollout

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/train/dataset"
)

// A Task is what an episode is about.
type Task struct {
	dataset.Question
	File string // where the question is written
	Set  string // under which it is scored apart; empty if all the tasks are of one
}

func (t *Task) errorf(format string, args ...any) error {
	if t.File != "" {
		format = "%s:%d: " + format
		args = append([]any{t.File, t.Line}, args...)
	}
	return fmt.Errorf(format, args...)
}

// Places names where the first few tasks are written, for an error.
func Places(tasks []*Task) string {
	const most = 10
	var text strings.Builder
	for i, t := range tasks[:min(len(tasks), most)] {
		if i > 0 {
			text.WriteString(", ")
		}
		if i == 0 || t.File != tasks[i-1].File {
			text.WriteString(t.File + ":")
		}
		fmt.Fprint(&text, t.Line)
	}
	if len(tasks) > most {
		fmt.Fprintf(&text, " and %d more", len(tasks)-most)
	}
	return text.String()
}

// Tasks returns a task for each question of the files.
func Tasks(files ...*dataset.File) []*Task {
	var tasks []*Task
	for i, file := range files {
		name := filepath.Base(file.Path)
		if slices.ContainsFunc(files[:i], func(f *dataset.File) bool { return filepath.Base(f.Path) == name }) {
			name += fmt.Sprint("#", i+1)
		}
		hasSources := slices.ContainsFunc(file.Questions, func(q dataset.Question) bool { return q.Source != file.Questions[0].Source })
		for _, question := range file.Questions {
			var set []string
			if len(files) > 1 {
				set = append(set, name)
			}
			if hasSources {
				set = append(set, cmp.Or(question.Source, "unnamed"))
			}
			tasks = append(tasks, &Task{question, file.Path, strings.Join(set, "/")})
		}
	}
	return tasks
}
