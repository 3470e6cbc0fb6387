package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/train/internal/toolcall"
)

// A signature is what the native protocol tells the model of a tool.
type signature struct {
	description string
	// A tool with no schema of its own takes one text.
	parameter, aboutParameter string
	schema                    toolcall.Schema
}

var builtInSignatures = map[Tool]signature{
	Search: {
		description: "Searches the documents, and lists the passages that match best.",
		parameter:   "query", aboutParameter: "What to look for.",
	},
	Open: {
		description: "Shows a page of a document.",
		parameter:   "document", aboutParameter: "Its title, or its number in the last search. For its second page, add: page 2",
	},
	Find: {
		description: "Shows where some text stands in the document that was last opened.",
		parameter:   "text", aboutParameter: "The text, in any letter case.",
	},
}

// signatureOf takes one of the tools that can be called.
func (e *Env) signatureOf(tool Tool) signature {
	s, isBuiltIn := builtInSignatures[tool]
	if own := e.OwnTools[tool]; !isBuiltIn && own.Schema != "" {
		return signature{description: own.Description, schema: toolcall.Schema(own.Schema)}
	} else if !isBuiltIn {
		s = signature{description: own.Description, parameter: "input", aboutParameter: "The tool's input."}
	}
	const ofOneText = `{"type": "object", "properties": {%[1]q: {"type": "string", "description": %[2]q}}, "required": [%[1]q]}`
	s.schema = toolcall.Schema(fmt.Sprintf(ofOneText, s.parameter, s.aboutParameter))
	return s
}

// callable leaves out the answer, which is a plain reply.
func (e *Env) callable() []Tool {
	return slices.DeleteFunc(e.tools(), func(tool Tool) bool { return tool == Answer })
}

// ToolSchemas lists the tools as the native protocol gives them to a chat template, which is how OpenAI's API takes them.
func (e *Env) ToolSchemas() (list []any) {
	// These are structs, since a template shows the fields in their order.
	type function struct {
		Name        Tool            `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	}
	type entry struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	for _, tool := range e.callable() {
		s := e.signatureOf(tool)
		list = append(list, entry{"function", function{tool, s.description, json.RawMessage(s.schema)}})
	}
	return list
}

func (e *Env) schemasByName() map[string]toolcall.Schema {
	schemas := map[string]toolcall.Schema{}
	for _, tool := range e.callable() {
		schemas[string(tool)] = e.signatureOf(tool).schema
	}
	return schemas
}

// accept turns a call as it was written into one that can be run, or tells the model why it cannot be.
func (e *Env) accept(written toolcall.Call) (Call, error) {
	tool := Tool(written.Name)
	if written.Fault != nil {
		return Call{}, written.Fault
	}
	if !slices.Contains(e.callable(), tool) {
		names := slices.Sorted(maps.Keys(e.schemasByName()))
		return Call{}, fmt.Errorf("there is no tool %.40q, only %s", tool, english.WordSeries(names, "and"))
	}
	s := e.signatureOf(tool)
	if s.parameter == "" {
		var arguments strings.Builder
		encoder := json.NewEncoder(&arguments)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(written.Arguments) // which were JSON
		return Call{tool, strings.TrimSpace(arguments.String())}, s.schema.Check([]byte(arguments.String()))
	}
	var text *string
	var number json.Number // as models write that of a hit
	switch value := written.Arguments[s.parameter]; {
	case json.Unmarshal(value, &text) == nil && text != nil:
		return Call{tool, strings.TrimSpace(*text)}, nil
	case json.Unmarshal(value, &number) == nil && number != "":
		return Call{tool, number.String()}, nil
	}
	return Call{}, fmt.Errorf("%s needs the argument %q, as text", tool, s.parameter)
}

// argumentsOf undoes accept.
func (e *Env) argumentsOf(c Call) any {
	if s := e.signatureOf(c.Tool); s.parameter != "" {
		return map[string]string{s.parameter: c.Argument}
	}
	return json.RawMessage(c.Argument)
}
