package toolcall

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const years Schema = `{"type": "object", "additionalProperties": false, "required": ["to"], "properties": {
	"to": {"type": "integer"}, "name": {"type": "string"}, "exact": {"type": "boolean"}, "id": {"$ref": "#/properties/name"},
	"kinds": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
	"era": {"enum": ["1", "2"]}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}`

func describe(calls []Call) string {
	var each []string
	for _, c := range calls {
		arguments, _ := json.Marshal(c.Arguments)
		if c.Fault != nil {
			each = append(each, c.Fault.Error())
		} else {
			each = append(each, fmt.Sprint(c.Name, " ", string(arguments)))
		}
	}
	return strings.Join(each, " | ")
}

func TestReplies(t *testing.T) {
	const good = `{"name": "f", "arguments": {"q": "é"}}`
	tag := func(body string) string { return "<tool_call>\n" + body + "\n</tool_call>" }
	xml := func(parameters ...string) (text string) {
		for i := 0; i < len(parameters); i += 2 {
			text += "<parameter=" + parameters[i] + ">\n" + parameters[i+1] + "\n</parameter>\n"
		}
		return tag("<function=years>\n" + text + "</function>")
	}
	const needsName = `the call needs a "name", and an object of "arguments"`
	for i, cases := range [][][2]string{
		{
			{"Paris {}", ""},
			{"Let me see.\n" + tag(good) + "\n" + tag(good), `f {"q":"é"} | f {"q":"é"}`},
			{tag(`{"name": "f", "arguments": {"q": 'x'}}`) + tag(good), `the call is not a JSON object | f {"q":"é"}`},
			{tag(`{"name": "f", "arguments": "{}"}`), needsName},
			{tag(`{"name": "f", "arguments": null}`), needsName},
			{tag(`{"arguments": {}}`), needsName},
			{"<tool_call>" + good, "the call lacks its closing tag"},
			{good + "</tool_call>", "the call lacks its opening tag"},
		},
		{
			{"<function=years>", ""},
			{xml("to", "7", "name", "7", "exact", "True", "kinds", `["a"]`), `years {"exact":true,"kinds":["a"],"name":"7","to":7}`},
			{xml("id", "1990", "note", "None", "name", `["a"]`), `years {"id":"1990","name":"[\"a\"]","note":null}`},
			{xml("era", "1", "note", "2", "to", "soon"), `years {"era":"1","note":"2","to":"soon"}`},
			{xml("name", " two\n\"lines\"\n") + "\n" + xml(), `years {"name":" two\n\"lines\"\n"} | years {}`},
			{tag(good), "the call needs one function, between its own tags"},
			{tag("<function=years><parameter=to>7</function>"), "each parameter must stand between its own tags"},
		},
		{
			{"Paris, or {}", ""},
			{"I will search. " + good, ErrNotAlone.Error()},
			{` {"name": "f", "parameters": {"q": "};"}}; {"name": "g", "parameters": {}}`, `f {"q":"};"} | g {}`},
			{`{"name": "f", "parameters": {`, "the call is not a JSON object"},
			{good, `the call needs a "name", and an object of "parameters"`},
		},
	} {
		for _, c := range cases {
			if got := describe(Forms[i].Read(c[0], map[string]Schema{"years": years})); got != c[1] {
				t.Errorf("%s reads %q as %q, want %q", Forms[i].Parser, c[0], got, c[1])
			}
		}
	}
}

func TestArgumentsAreHeldToTheSchemaInTheSameWordsEachTime(t *testing.T) {
	if err := years.Check([]byte(`{"to": 7}`)); err != nil {
		t.Error(err)
	}
	const want = "the arguments do not fit the schema: at '': additional properties 'a', 'b' not allowed; " +
		"at '/name': got number, want string; at '/to': got string, want integer"
	for range 20 {
		if got := fmt.Sprint(years.Check([]byte(`{"to": "7", "name": 1, "b": 1, "a": 1}`))); got != want {
			t.Fatalf("got %s", got)
		}
	}
}

func TestBadSchemas(t *testing.T) {
	for schema, want := range map[Schema]string{
		`{"type": `:          "is not JSON",
		`{"type": "string"}`: `must have "type": "object"`,
		`[]`:                 `must have "type": "object"`,
		`{"type": "object", "properties": {"a": {"type": "text"}}}`: "is no JSON Schema",
		`{"type": "object", "$ref": "file:///other.json"}`:          "no URLLoader registered",
	} {
		if err := schema.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", schema, err, want)
		}
	}
}
