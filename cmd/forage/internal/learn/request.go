package learn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/documents"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A request is what the user asked for, by which a later command is told from the same one.
type request struct {
	Documents []string          `json:"documents"`
	Data      []string          `json:"data,omitempty"`
	Settings  map[string]string `json:"settings"` // only those that the user gave
	Hours     float64           `json:"hours,omitempty"`
	WarmSteps int               `json:"warm_steps,omitempty"`

	DocumentsHash string `json:"documents_hash"` // of their names, sizes and times
	DataHash      string `json:"data_hash,omitempty"`
}

// inputs are what a job reads before it makes anything.
type inputs struct {
	request
	asked         recipe.Settings // the user's, over the plain defaults
	documentBytes int64
	own           map[string]bool // the questions of --data, normalised
	scored        []scoredFile
}

// A scoredFile is one of --eval-data.
type scoredFile struct {
	name, hash string
	questions  map[string]bool
}

// With fewer, there is too little to train on and to score.
const leastOwnQuestions, leastMadeQuestions = 5, 20

// readInputs finds now what would otherwise stop a later stage.
func (j Job) readInputs(ctx context.Context) (in inputs, err error) {
	if in.asked, err = j.Machine.Settings(j.Settings...); err != nil {
		return in, err
	}
	switch usual := recipe.Names()[0]; {
	case in.asked.Model == "":
		return in, usage.Errorf("--model is required")
	case in.asked.Index != "":
		return in, usage.Errorf("the setting index is %q, but forage learn builds its own index: remove it", in.asked.Index)
	case in.asked.Recipe != usual:
		return in, usage.Errorf("forage learn trains by %s: for %s, give its index, questions and warm start to forage train",
			usual, in.asked.Recipe)
	}
	in.request = request{
		Documents: cleaned(j.Documents), Data: cleaned(in.asked.Data), Settings: j.givenIn(in.asked),
		Hours: j.Hours, WarmSteps: j.WarmSteps,
	}
	if in.DocumentsHash, in.documentBytes, err = describeDocuments(in.Documents); err != nil {
		return in, err
	}
	if len(in.Data) > 0 {
		if in.own, in.DataHash, err = j.readOwn(ctx, in.asked, in.Data...); err != nil {
			return in, err
		}
	}
	if len(in.Data) > 0 && len(in.own) < leastOwnQuestions {
		return in, fmt.Errorf("there are %d distinct questions in %s, and at least %d are needed: "+
			"add some, or leave out --data to have them made", len(in.own), strings.Join(in.Data, " and "), leastOwnQuestions)
	}
	for _, name := range cleaned(in.asked.Eval.Data) {
		file := scoredFile{name: name}
		if file.questions, file.hash, err = j.readOwn(ctx, in.asked, name); err != nil {
			return in, err
		}
		if count := overlap(file.questions, in.own); count > 0 {
			return in, fmt.Errorf("%d of the questions in %s are also in --data, and would be trained on: remove them from one",
				count, name)
		}
		in.scored = append(in.scored, file)
	}
	return in, nil
}

func cleaned(paths []string) (clean []string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil { // and so is no URL
			path = filepath.Clean(path)
		}
		clean = append(clean, path)
	}
	return clean
}

func (j Job) sets(key string) bool { return len(recipe.Within(j.Settings, key)) > 0 }

// givenIn leaves out the names of question files, which a request holds apart.
func (j Job) givenIn(asked recipe.Settings) map[string]string {
	given := map[string]string{}
	for _, key := range recipe.Keys() {
		given[key] = "" // which stands for a zero
	}
	for _, c := range asked.Changes(recipe.Settings{}) {
		given[c.Key] = c.To
	}
	maps.DeleteFunc(given, func(key, _ string) bool { return !j.sets(key) || key == "data" || key == "eval.data" })
	return given
}

func describeDocuments(names []string) (hash string, bytes int64, err error) {
	sum := sha256.New()
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil && strings.ContainsAny(name, ":*?[") {
			continue // a hub's file or a pattern, which the index's command finds
		}
		if err != nil {
			return "", 0, err
		}
		files := []string{name}
		if info.IsDir() {
			files, _ = shards.FilesIn(name) // the index's command reports what is wrong
		}
		for _, file := range files {
			if info, err := os.Stat(file); err == nil && (file == name || isDocument(file)) {
				fmt.Fprintln(sum, file, info.Size(), info.ModTime().UnixNano())
				bytes += info.Size()
			}
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil)), bytes, nil
}

// isDocument keeps a log that is being written beside the documents from counting as a change to them.
func isDocument(path string) bool {
	kind, _ := documents.KindOf(path)
	return kind != documents.None || shards.IsShard(path)
}

// readOwn returns the normalised questions of the user's files, and a hash of them and their answers.
func (j Job) readOwn(ctx context.Context, asked recipe.Settings, names ...string) (map[string]bool, string, error) {
	sum := sha256.New()
	for _, name := range names {
		info, err := os.Stat(name)
		if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return nil, "", usage.Errorf("%s is a pipe, and several stages must read it: save it in a file", name)
		}
		if err == nil && !info.IsDir() {
			fmt.Fprintln(sum, info.Size())
		}
	}
	files, err := j.Machine.QuestionsBy(ctx, asked, names...)
	for _, task := range rollout.Tasks(files...) {
		fmt.Fprintf(sum, "%q %q %q\n", task.ID, task.Text, task.Answers)
	}
	return questionsIn(files), fmt.Sprintf("%.4x", sum.Sum(nil)), err
}

func questionsIn(files []*dataset.File) map[string]bool {
	questions := map[string]bool{}
	for _, task := range rollout.Tasks(files...) {
		questions[reward.Normalize(task.Text)] = true
	}
	return questions
}

func overlap(a, b map[string]bool) (count int) {
	for question := range a {
		if b[question] {
			count++
		}
	}
	return count
}

// describeChange names a flag that was different when r was made, or is empty.
func (r request) describeChange(now request) string {
	switch {
	case !slices.Equal(r.Documents, now.Documents):
		return fmt.Sprintf("the documents %q", r.Documents)
	case !slices.Equal(r.Data, now.Data):
		return fmt.Sprintf("the questions %q", r.Data)
	case r.WarmSteps != now.WarmSteps:
		return "other --warm-steps"
	case r.Hours != now.Hours:
		return "other --hours"
	}
	for _, key := range slices.Sorted(maps.Keys(r.Settings)) {
		if value, isGiven := now.Settings[key]; !isGiven || value != r.Settings[key] {
			return fmt.Sprintf("%s=%.60q", key, r.Settings[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(now.Settings)) {
		if _, wasGiven := r.Settings[key]; !wasGiven {
			return "no " + key
		}
	}
	return ""
}

func (r request) hasSameIndex(now request) bool {
	ofIndex := func(settings map[string]string) map[string]string {
		kept := maps.Clone(settings)
		maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(key, "retriever.") && key != "skip_bad_rows" })
		return kept
	}
	return slices.Equal(r.Documents, now.Documents) && r.DocumentsHash == now.DocumentsHash &&
		maps.Equal(ofIndex(r.Settings), ofIndex(now.Settings))
}
