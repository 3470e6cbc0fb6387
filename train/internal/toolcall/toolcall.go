// Package toolcall reads the tool calls in a model's reply, in the forms that chat templates teach.
package toolcall

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// A Call is one that a reply makes, or tries to.
type Call struct {
	Name      string
	Arguments map[string]json.RawMessage
	Fault     error // why it cannot be read, in words for the model
}

// A Form is a way to write calls.
type Form struct {
	Parser string // vLLM's name for it
	// Read returns nothing for a plain reply. A form that writes no types takes them from schemas, by the tool's name.
	Read func(reply string, schemas map[string]Schema) []Call
	// IsWholeReply says that nothing may come before a call, not even a thought.
	IsWholeReply bool
}

// Forms lists those of Qwen2.5 and Qwen3, of Qwen3.5, and of Llama 3.
var Forms = []Form{
	{Parser: "hermes", Read: tagged(readTaggedJSON)},
	{Parser: "qwen3_coder", Read: tagged(readXML)},
	{Parser: "llama3_json", Read: readBareJSON, IsWholeReply: true},
}

const opening, closing = "<tool_call>", "</tool_call>"

// tagged finds calls that stand between tags.
func tagged(read func(body string, schemas map[string]Schema) Call) func(string, map[string]Schema) []Call {
	return func(reply string, schemas map[string]Schema) (calls []Call) {
		parts := strings.Split(reply, opening)
		if strings.Contains(parts[0], closing) {
			calls = append(calls, Call{Fault: errors.New("the call lacks its opening tag")})
		}
		for _, part := range parts[1:] {
			if body, _, isClosed := strings.Cut(part, closing); isClosed {
				calls = append(calls, read(body, schemas))
			} else {
				calls = append(calls, Call{Fault: errors.New("the call lacks its closing tag")})
			}
		}
		return calls
	}
}

func readTaggedJSON(body string, _ map[string]Schema) Call {
	return readJSON([]byte(body), "arguments")
}

func readJSON(text []byte, argumentsKey string) (c Call) {
	var fields map[string]json.RawMessage
	switch {
	case json.Unmarshal(text, &fields) != nil:
		c.Fault = errNoObject
	case json.Unmarshal(fields["name"], &c.Name) != nil || json.Unmarshal(fields[argumentsKey], &c.Arguments) != nil || c.Arguments == nil:
		c.Fault = errors.New(`the call needs a "name", and an object of "` + argumentsKey + `"`)
	}
	return c
}

var errNoObject = errors.New("the call is not a JSON object")

// ErrNotAlone is for a form that is the whole reply.
var ErrNotAlone = errors.New("a call must be the whole reply, with nothing before it")

var startOfCall = regexp.MustCompile(`\{\s*"name"\s*:`)

// readBareJSON takes a reply that starts with a brace for calls, which may have semicolons between them.
func readBareJSON(reply string, _ map[string]Schema) (calls []Call) {
	reply = strings.TrimSpace(reply)
	if !strings.HasPrefix(reply, "{") && startOfCall.MatchString(reply) {
		return []Call{{Fault: ErrNotAlone}}
	}
	for strings.HasPrefix(reply, "{") {
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(reply)).Decode(&object) != nil {
			return append(calls, Call{Fault: errNoObject})
		}
		calls = append(calls, readJSON(object, "parameters"))
		reply = strings.TrimLeft(reply[len(object):], "; \t\r\n")
	}
	return calls
}

var (
	function  = regexp.MustCompile(`(?s)^\s*<function=([^>]*)>(.*)</function>\s*$`)
	parameter = regexp.MustCompile(`(?s)^\s*<parameter=([^>]*)>\n?(.*?)\n?</parameter>`)
)

func readXML(body string, schemas map[string]Schema) Call {
	found := function.FindStringSubmatch(body)
	if found == nil {
		return Call{Fault: errors.New("the call needs one function, between its own tags")}
	}
	c := Call{Name: found[1], Arguments: map[string]json.RawMessage{}}
	for rest := found[2]; strings.TrimSpace(rest) != ""; {
		next := parameter.FindStringSubmatch(rest)
		if next == nil {
			return Call{Fault: errors.New("each parameter must stand between its own tags")}
		}
		c.Arguments[next[1]] = schemas[c.Name].valueOf(next[1], next[2])
		rest = rest[len(next[0]):]
	}
	return c
}
