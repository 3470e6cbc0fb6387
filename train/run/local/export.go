package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/card"
)

// An Export writes a model as a Hugging Face checkpoint or a PEFT adapter. A run's also gets a model card.
type Export struct {
	Model     string // a run, as RUN, RUN@best or RUN@STEP, or any other model
	Base      string // where the base model of an adapter is now, if it has moved
	Out       string // a new folder
	Precision string // float32 (the default), bfloat16 or float16
	Adapter   bool   // writes a LoRA run's adapter alone, in float32, instead of merging it
}

// Export returns the name of the checkpoint that it read.
func (m *Machine) Export(ctx context.Context, e Export) (string, error) {
	defer m.Scope()()
	e.Precision = cmp.Or(e.Precision, "float32")
	if !slices.Contains([]string{"float32", "bfloat16", "float16"}, e.Precision) {
		return "", usage.Errorf("unknown precision %q: use float32, bfloat16 or float16", e.Precision)
	}
	if e.Adapter && e.Precision != "float32" {
		return "", usage.Errorf("an adapter is small, and is always written in float32: leave out --precision")
	}
	checkpoint, err := m.findCheckpoint(ctx, wanted{name: e.Model, base: e.Base}, model.Finder.Find)
	if err != nil {
		return "", err
	}
	return checkpoint.Name(), whole.Dir(e.Out, func(staging string) error {
		if err := m.exportModel(ctx, checkpoint, staging, e); err != nil {
			return err
		}
		return describeRun(checkpoint, staging, e.Adapter)
	})
}

func (m *Machine) exportModel(ctx context.Context, checkpoint *model.Checkpoint, dir string, e Export) error {
	if e.Adapter {
		return model.ExportAdapter(checkpoint, dir)
	}
	on, err := m.openDevices(ctx, false)
	if err != nil {
		return err
	}
	if on.device == nil {
		return errOnlyPlans
	}
	return model.Export(ctx, on.device, checkpoint, dir, e.Precision)
}

// writeTemplate gives an export the chat template that it was trained with, if that is not the model's own.
func writeTemplate(checkpoint *model.Checkpoint, dir, template string) error {
	switch template {
	case "":
		return nil
	case rollout.NoTemplate:
		template = checkpoint.Tokenizer.BareTemplate()
	}
	if err := dropTemplate(filepath.Join(dir, "tokenizer_config.json")); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o644)
}

// dropTemplate takes the model's own out of a tokenizer's config, where llama.cpp's converter would find it first.
func dropTemplate(path string) error {
	text, err := records.ReadText(path, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	delete(config, "chat_template")
	without, _ := json.MarshalIndent(config, "", "  ") // of what was JSON
	return os.WriteFile(path, without, 0o644)
}

// describeRun writes a run's card and template. It writes nothing for another model, since its protocol is not known.
func describeRun(checkpoint *model.Checkpoint, dir string, isAdapter bool) error {
	folder, step, isRuns := rundir.Of(checkpoint.Name())
	if !isRuns {
		return nil
	}
	method, err := methodOf(folder)
	if err != nil {
		return err
	}
	stored, err := recipe.ReadConfig(folder.ConfigPath())
	if err != nil {
		return err
	}
	s, err := recipe.Load(false, recipe.Within(stored, "model", "episode", "tools")...)
	if err != nil {
		return err
	}
	if err := writeTemplate(checkpoint, dir, s.Episode.Template); err != nil {
		return err
	}
	base, _, _ := strings.Cut(s.Model, "@")
	if filepath.IsAbs(base) {
		base = filepath.Base(base) // the rest is of this machine alone
	}
	ownTools := map[rollout.Tool]rollout.OwnTool{}
	for name, tool := range s.Tools {
		ownTools[rollout.Tool(name)] = rollout.OwnTool{Description: tool.Description, Schema: string(tool.Schema)}
	}
	env := prompter{protocol: s.Episode, tokenizer: checkpoint.Tokenizer, tools: ownTools}.env(nil, nil)
	s.Episode.Prompt = env.DescribeOwnTools() + s.Episode.Prompt
	otherTools := slices.Concat(strings.Split(s.Episode.Tools, ",")[1:], slices.Sorted(maps.Keys(s.Tools)))
	c := card.Card{
		Base: base, IsBaseOnHub: !filepath.IsAbs(s.Model), Recipe: method, Steps: step, IsAdapter: isAdapter,
		Protocol: s.Episode, Stops: env.Stops(), OtherTools: strings.Join(otherTools, ", "),
	}
	if s.Episode.Kind == rollout.Native {
		c.Tools = env.ToolSchemas()
		if c.ToolParser, err = env.ToolParser(); err != nil {
			return err
		}
	}
	return c.Write(dir)
}
