package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/probe"
	"github.com/forage/forage/train/recipe"
)

// A changeRule says which settings may differ from those that a checkpoint was trained under.
type changeRule struct {
	allows      func(recipe.Change) bool
	explanation string
}

var (
	onResuming = changeRule{mayChangeOnResuming, "a resumed run keeps its settings, though --fork can change them"}
	onForking  = changeRule{mayChangeOnForking, "a fork keeps its recipe and its adapter, though --model can start from any checkpoint"}
)

// resumable lists the settings and sections that may change within a run. A server may move, or need more
// patience. Inputs may move too, since their hashes are compared.
var resumable = []string{
	"steps", "token_budget", "engine", "sampler", "save", "guard", "hooks", "log",
	"optimizer.warm_up", "critic.warm_up", "simulator.noise.steps", // which make up for a change of steps
	"loss.aggregation.constant", // which makes up for the first release's divisor
	"model", "base", "teacher.model", "data", "index", "eval.data", "eval.index", "eval.every",
	"chat.url", "chat.key_variable", "chat.timeout", "chat.retries", "chat.concurrency",
	"chat.devices", "chat.context", "chat.cache", "chat.corrections", "chat.correction_prompt", "chat.max_failure_rate",
	"retriever.cached_queries", "retriever.timeout", "retriever.retries", "retriever.concurrency", "retriever.batch",
	"retriever.encoder", "retriever.reranker", "retriever.passages",
	"retriever.changing", "retriever.web.budget", "retriever.web.cache", "retriever.web.key_variable",
}

func mayChangeOnResuming(c recipe.Change) bool {
	if c.Key == "reward.url" { // which may move, but not come or go
		return c.From != "" && c.To != ""
	}
	section, _, _ := strings.Cut(c.Key, ".")
	return slices.Contains(resumable, section) || slices.Contains(resumable, c.Key)
}

func mayChangeOnForking(c recipe.Change) bool {
	return c.Key != "recipe" && !strings.HasPrefix(c.Key, "lora.")
}

// formerDefaults give a key that an old run's config lacks the behaviour of that day, where today's default differs.
var formerDefaults = []recipe.Override{recipe.Set("engine.kernels", "portable")}

// changedSettings are those under which a run goes on.
type changedSettings struct {
	recipe.Settings
	followed   []string // the keys of the inputs that were found at a new place
	hasOwnRate bool
}

// changeSettings applies changes to a run's config, and refuses the result if it breaks the rule.
// It compares with the checkpoint's own settings, so it also sees a config that has been edited.
func (t Trainer) changeSettings(
	folder *rundir.Run, from rundir.Checkpoint, changes []recipe.Override, rule changeRule,
) (changedSettings, error) {
	trainedUnder := from.SettingsPath()
	if trainedUnder == "" {
		trainedUnder = folder.ConfigPath()
	}
	before, err := t.readSettings(trainedUnder, nil)
	if err != nil {
		return changedSettings{}, err
	}
	now, err := t.readSettings(folder.ConfigPath(), changes)
	if err != nil {
		return changedSettings{}, err
	}
	followed := t.followMoves(folder.Dir, &now, changes)
	var refused []string
	for _, c := range slices.DeleteFunc(now.Changes(before), rule.allows) {
		if c.Key == "chat.model" && c.To != "" && folder.Manifest.Chat != nil {
			continue // it is a model on this machine, whose hash is compared
		}
		refused = append(refused, fmt.Sprintf("%s was %.60q, and is now %.60q", c.Key, c.From, c.To))
	}
	if refused != nil {
		return changedSettings{}, usage.Errorf("%s: %s", rule.explanation, strings.Join(refused, "; "))
	}
	for _, note := range describeStretching(before, now, from.Step) {
		t.note("%s", note)
	}
	if now.Loss.Aggregation == before.Loss.Aggregation && hadNoMeanOverEpisodes(trainedUnder, before) {
		t.note("Warning: loss.aggregation.mode=%s now also divides by a mini-batch's episodes, which it did not when this run was saved. "+
			"To keep the loss as it was, divide loss.aggregation.constant by their number.", now.Loss.Aggregation.Mode)
	}
	isRateGiven := len(recipe.Within(changes, "optimizer.learning_rate")) > 0
	return changedSettings{now, followed, isRateGiven || now.Optimizer.LearningRate != before.Optimizer.LearningRate}, nil
}

// followMoves finds the inputs that have moved along with a run. One that the changes name is taken as it is.
func (t Trainer) followMoves(dir string, s *recipe.Settings, changes []recipe.Override) (keys []string) {
	follow := func(key string, path *string) {
		moved := rundir.MovedAlong(dir, *path)
		if moved != *path && len(recipe.Within(changes, key)) == 0 {
			t.note("%s is gone, so %s is taken for it.", *path, moved)
			*path = moved
			keys = append(keys, key)
		}
	}
	follow("model", &s.Model)
	follow("base", &s.Base)
	follow("teacher.model", &s.Teacher.Model)
	follow("index", &s.Index)
	follow("eval.index", &s.Eval.Index)
	follow("retriever.encoder", &s.Retriever.Encoder)
	follow("retriever.reranker", &s.Retriever.Reranker)
	if s.Chat.URL == "" {
		follow("chat.model", &s.Chat.Model)
	}
	for i := range s.Data {
		follow("data", &s.Data[i])
	}
	for i := range s.Eval.Data {
		follow("eval.data", &s.Eval.Data[i])
	}
	return keys
}

// checkFollowed keeps a fork, which may have other inputs than its parent, from taking one that only has the same name.
func checkFollowed(keys []string, then, now Manifest) error {
	for _, key := range keys {
		if !slices.EqualFunc(hashesUnder(key, then), hashesUnder(key, now), probe.AreSame) {
			return usage.Errorf("what was taken for %s is not what the run started with: name it with --set %[1]s=PATH", key)
		}
	}
	return nil
}

func hashesUnder(key string, m Manifest) (hashes []string) {
	var inputs []Input
	switch {
	case key == "data":
		inputs = m.Data
	case strings.HasPrefix(key, "eval."):
		inputs = m.HeldOut
	case (key == "index" || strings.HasPrefix(key, "retriever.")) && m.Index != nil:
		inputs = []Input{*m.Index}
	case key == "chat.model" && m.Chat != nil:
		inputs = []Input{*m.Chat}
	case key == "teacher.model" && m.Teacher != nil:
		inputs = []Input{*m.Teacher}
	}
	for _, input := range inputs {
		hashes = append(hashes, input.SHA256)
	}
	return hashes
}

// hadNoMeanOverEpisodes knows such a config by its lack of reward.match, which came with the present formula.
func hadNoMeanOverEpisodes(config string, s recipe.Settings) bool {
	stored, _ := recipe.ReadConfig(config) // which has been read before
	return s.Loss.Aggregation.Mode == train.SeqMeanTokenSumNorm && len(recipe.Within(stored, "reward.match")) == 0
}

func (t Trainer) readSettings(path string, changes []recipe.Override) (recipe.Settings, error) {
	stored, err := recipe.ReadConfig(path)
	if err != nil {
		return recipe.Settings{}, err
	}
	return t.Machine.Settings(slices.Concat(formerDefaults, stored, changes)...)
}
