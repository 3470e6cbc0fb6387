package local

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"go.yaml.in/yaml/v3"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// Settings applies overrides to the defaults of this machine's device, and checks the result.
func (m *Machine) Settings(overrides ...recipe.Override) (recipe.Settings, error) {
	named, _ := recipe.Load(false, recipe.Within(overrides, "model")...) // a mistake in which is reported below
	trained, err := protocolOfRun(named.Model)
	if err != nil {
		return named, err
	}
	if trained.Kind == rollout.Native {
		overrides = append([]recipe.Override{recipe.Set("episode.protocol", rollout.Native)}, overrides...)
	}
	settings, err := recipe.Load(m.IsGPU(), overrides...)
	if err != nil {
		return settings, usage.Mark(err)
	}
	if err := bm25.CheckAnalyzer(settings.Retriever.Analyzer); err != nil {
		return settings, usage.Errorf("retriever.analyzer: %w", err)
	}
	if kinds := kernels.LossKinds(); !slices.Contains(kinds, settings.Loss.Kind) {
		return settings, usage.Errorf("loss.kind must be %s, and not %q", english.WordSeries(kinds, "or"), settings.Loss.Kind)
	}
	if len(recipe.Within(overrides, "episode.template")) == 0 {
		settings.Episode.Template = trained.Template
	}
	if err := readTemplate(&settings.Episode.Template); err != nil {
		return settings, usage.Errorf("episode.template: %w", err)
	}
	return settings, m.checkURLs(settings)
}

// protocolOfRun has the template and the kind of protocol of a model that is a run or one of its checkpoints, since those belong
// to the weights. For any other model they are the defaults.
func protocolOfRun(model string) (rollout.Protocol, error) {
	var stored []recipe.Override
	folder, _, isOfARun := rundir.Of(model)
	if dir, _, isRun := rundir.Split(model); isRun {
		folder, isOfARun = &rundir.Run{Dir: dir}, true
	}
	if model != "" && isOfARun {
		var err error
		if stored, err = recipe.ReadConfig(folder.ConfigPath()); err != nil {
			return rollout.Protocol{}, err
		}
	}
	trained, err := recipe.Load(false, recipe.Within(stored, "episode.template", "episode.protocol")...)
	return trained.Episode, err
}

// readTemplate puts a file's text in place of its name, so that a run keeps the template that it was trained with.
func readTemplate(template *string) error {
	isJinja := func(text string) bool { return strings.Contains(text, "{{") }
	if *template == "" || *template == rollout.NoTemplate || isJinja(*template) {
		return nil
	}
	text, err := records.ReadText(*template, nil)
	if err != nil {
		return err
	}
	var config struct {
		Template string `json:"chat_template"`
	}
	if json.Unmarshal([]byte(text), &config) == nil { // such as tokenizer_config.json
		text = config.Template
	}
	if !isJinja(text) {
		return fmt.Errorf("%s is no chat template, since it shows no message", *template)
	}
	*template = text
	return nil
}

// checkURLs keeps secrets out of a run's config, where even a URL that goes unused is saved.
func (m *Machine) checkURLs(s recipe.Settings) error {
	if s.Chat.URL != "" {
		if _, err := m.newChatServer(s.Chat); err != nil {
			return usage.Errorf("chat.url: %w", err)
		}
	}
	for key, address := range map[string]string{"index": s.Index, "retriever.web.url": s.Retriever.Web.URL} {
		if u, err := url.Parse(address); isServer(address) && (err != nil || u.User != nil || u.RawQuery != "") {
			return usage.Errorf("%s must be a URL with no credentials or query", key)
		}
	}
	return nil
}

// InferenceSettings is Settings for using a model, and not training it. If the model is a run, then its prompts,
// limits, tools and ranking are as they were in training, unless the overrides say otherwise.
func (m *Machine) InferenceSettings(overrides ...recipe.Override) (recipe.Settings, error) {
	settings, err := m.Settings(overrides...)
	dir, _, isRun := rundir.Split(settings.Model)
	if err != nil || !isRun {
		return settings, err
	}
	folder, err := rundir.Open(dir)
	if err != nil {
		return settings, err
	}
	return m.inherit(folder, overrides,
		"episode", "eval", "tools", "hooks", "reward.match", "retriever.analyzer", "retriever.k1", "retriever.b",
		"retriever.mode", "retriever.reranker", "retriever.candidates", "retriever.encoder", "retriever.layout",
		"retriever.query_prefix", "retriever.passage_prefix", "retriever.pooling", "retriever.max_tokens")
}

// inherit takes some settings and sections from a run. A hook that the user names runs in the user's own folder.
func (m *Machine) inherit(folder *rundir.Run, user []recipe.Override, keys ...string) (recipe.Settings, error) {
	trained, err := recipe.ReadConfig(folder.ConfigPath())
	if err != nil {
		return recipe.Settings{}, err
	}
	trained = recipe.Within(trained, keys...)
	if own, err := m.Settings(user...); err == nil && len(hooksOf(own)) > 0 {
		trained = append(trained, recipe.Set("hooks.folder", ""))
	}
	settings, err := m.Settings(append(trained, user...)...)
	if err != nil {
		return settings, err
	}
	return settings, checkHooksTrusted(settings, user, folder.Dir)
}

// methodOf reads the name of a run's method, which this program need not have.
func methodOf(folder *rundir.Run) (string, error) {
	text, err := os.ReadFile(folder.ConfigPath())
	if err != nil {
		return "", err
	}
	var config struct{ Recipe string }
	if err := yaml.Unmarshal(text, &config); err != nil {
		return "", fmt.Errorf("%s: %w", folder.ConfigPath(), err)
	}
	return config.Recipe, nil
}

// without drops the overrides whose keys are among these, or in one of these sections.
func without(overrides []recipe.Override, sections ...string) []recipe.Override {
	return slices.DeleteFunc(slices.Clone(overrides), func(o recipe.Override) bool {
		return len(recipe.Within([]recipe.Override{o}, sections...)) > 0
	})
}

func seconds(number float64) time.Duration { return time.Duration(number * float64(time.Second)) }
