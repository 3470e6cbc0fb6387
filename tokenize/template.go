package tokenize

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/nikolalohinski/gonja/v2/builtins"
	jinja "github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"

	"github.com/forage/forage/model/lm"
)

// A template is a chat template, parsed with the Jinja settings that transformers uses.
type template struct {
	parsed *exec.Template
}

func parseTemplate(c config) (_ *template, err error) {
	if c.Template == "" {
		return nil, errors.New("the model has no chat template: put one in chat_template.jinja")
	}
	defer explain(&err)

	// A loader that holds nothing else keeps a template from including files.
	const name = "/chat_template.jinja"
	loader, err := loaders.NewMemoryLoader(map[string]string{name: string(c.Template)})
	if err != nil {
		return nil, err
	}
	settings := jinja.New()
	settings.TrimBlocks, settings.LeftStripBlocks = true, true
	parsed, err := exec.NewTemplate(name, settings, loader, environment(c))
	if err != nil {
		inner := errors.Unwrap(err) // the outer error quotes the whole source
		return nil, cmp.Or(inner, err)
	}
	return &template{parsed}, nil
}

func environment(c config) *exec.Environment {
	globals := exec.EmptyContext().Update(builtins.GlobalFunctions)
	globals.Set("raise_exception", raiseException)
	globals.Set("strftime_now", strftimeNow)
	globals.Set("add_generation_prompt", true)
	tokens := map[string]spelling{"bos_token": c.BOS, "eos_token": c.EOS, "pad_token": c.Pad, "unk_token": c.Unknown}
	for name, token := range tokens {
		if token != "" {
			globals.Set(name, string(token))
		}
	}
	ours := exec.NewFilterSet(map[string]exec.FilterFunction{"trim": trim, "tojson": toJSON})
	return &exec.Environment{
		Context:           globals,
		Filters:           exec.NewFilterSet(map[string]exec.FilterFunction{}).Update(builtins.Filters).Update(ours),
		Tests:             builtins.Tests,
		ControlStructures: builtins.ControlStructures,
		Methods:           builtins.Methods,
	}
}

func (t *template) render(messages []lm.Message) (_ string, err error) {
	defer explain(&err)
	list := make([]any, len(messages))
	for i, m := range messages {
		list[i] = map[string]any{"role": m.Role, "content": m.Content}
	}
	return t.parsed.ExecuteToString(exec.NewContext(map[string]any{"messages": list}))
}

// explain blames the template for an error, or for a panic: gonja has those on some bad templates.
func explain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
	if *err != nil {
		*err = fmt.Errorf("chat template: %w", *err)
	}
}
