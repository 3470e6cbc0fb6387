package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

// A pipeline is what the synth commands have in common.
type pipeline struct {
	synth.Pipeline
	settings recipe.Settings
	files    []*dataset.File
	tasks    []*rollout.Task
	searched []corpus
	out      string
}

func pipelineFlags(own ...cli.Flag) []cli.Flag {
	return withSettings(append(own,
		dataFlag("questions"), outFlag("the `FILE` to write"), countFlag("limit", "take only the first `N` questions", "all"), devicesFlag())...)
}

// startPipeline reads the data and opens the indexes: these, or else the one of the settings.
func (s *session) startPipeline(c *cli.Context, indexes ...string) (p *pipeline, err error) {
	if err := expect(c, 0, 0, "data", "out"); err != nil {
		return nil, err
	}
	p = &pipeline{out: c.String("out")}
	if p.settings, err = s.settingsToUse(c); err != nil {
		return nil, err
	}
	if err := whole.CheckFileUnused(p.out); err != nil {
		return nil, err
	}
	if p.files, err = readQuestions(s.ctx, p.settings.Data); err != nil {
		return nil, err
	}
	if p.tasks = rollout.Tasks(p.files...); c.IsSet("limit") {
		p.tasks = p.tasks[:min(len(p.tasks), c.Int("limit"))]
	}
	if len(indexes) == 0 {
		indexes = []string{p.settings.Index}
	}
	for _, dir := range indexes {
		searched, err := s.openCorpus(p.settings, dir, p.files)
		if err != nil {
			return nil, err
		}
		p.searched = append(p.searched, searched)
	}
	p.settings.Chat.Cache = cmp.Or(p.settings.Chat.Cache, p.beside(".cache"))
	p.Pipeline = synth.Pipeline{Settings: p.settings.Synth, Protocol: p.settings.Episode, Seed: lm.Seed(p.settings.Seed)}
	return p, nil
}

// beside names a companion of the output.
func (p *pipeline) beside(ending string) string {
	return strings.TrimSuffix(p.out, ".jsonl") + ending
}

func (s *session) hire(p *pipeline, h *helper) (err error) {
	note("Asking %s. Replies are kept in %s, so the same command resumes.", h.name, filepath.Clean(p.settings.Chat.Cache))
	p.Writer, err = s.openHelper(h, p.settings)
	p.Label = h.name
	return err
}

func (s *session) loadPolicy(p *pipeline) (policy synth.Policy, err error) {
	a, err := s.findAgent(&p.settings)
	if err != nil {
		return policy, err
	}
	identity, err := a.fingerprint()
	if err != nil {
		return policy, err
	}
	a.env.Searcher = p.searched[0].Searcher
	return synth.Policy{Env: a.env, Cache: p.settings.Chat.Cache, Identity: identity + p.searched[0].identity}, a.start()
}

// A yield is what a pipeline made of its input.
type yield struct {
	Kept      int                  `json:"kept"`
	Dropped   map[synth.Reason]int `json:"dropped"`
	Stages    []synth.Stage        `json:"stages,omitempty"`
	Chat      *chat.Usage          `json:"chat,omitempty"`
	Corpus    string               `json:"corpus"`
	Documents int                  `json:"documents"`
}

func describeStages(stages []synth.Stage) (text string) {
	for _, stage := range stages {
		text += fmt.Sprintf("\n  %d %s", stage.Count, strings.ReplaceAll(stage.Name, "_", " "))
	}
	return text
}

// finish writes what was dropped and then, if anything was kept, the output.
func finish[T any](c *cli.Context, p *pipeline, y synth.Yield[T], what string) error {
	summary, dropped := yield{Kept: len(y.Kept), Dropped: map[synth.Reason]int{}, Stages: y.Stages}, p.beside(".dropped.jsonl")
	var names, described []string
	for _, searched := range p.searched {
		names, described = append(names, searched.name), append(described, searched.String())
		summary.Documents += searched.documents
	}
	summary.Corpus = strings.Join(names, " and ")
	text := "searching " + strings.Join(described, " and ") + describeStages(y.Stages)
	for _, drop := range y.Dropped {
		summary.Dropped[drop.Reason]++
	}
	for _, reason := range slices.Sorted(maps.Keys(summary.Dropped)) {
		text += fmt.Sprintf("\n  %d dropped: %s", summary.Dropped[reason], reason)
	}
	if err := records.Write(dropped, y.Dropped); err != nil {
		return err
	}
	if len(y.Dropped) > 0 {
		text += "\nWhat was dropped is in " + dropped
	}
	if p.Writer != nil {
		summary.Chat = new(p.Writer.Usage())
		note("%s: %s", p.Label, describeUsage(*summary.Chat))
		if err := p.Writer.Check(); err != nil {
			return err
		}
	}
	if len(y.Kept) == 0 {
		return fmt.Errorf("no %s were kept, %s", what, text)
	}
	if err := records.Write(p.out, y.Kept); err != nil {
		return err
	}
	return report(c, summary, "Wrote %d %s to %s, %s", len(y.Kept), what, p.out, text)
}
