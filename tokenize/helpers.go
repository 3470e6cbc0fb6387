package tokenize

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/ncruces/go-strftime"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// This file holds what transformers offers a chat template, where gonja lacks it or
// differs from Python.

func raiseException(message string) (string, error) {
	return "", errors.New(message)
}

func strftimeNow(format string) string {
	return strftime.Format(format, time.Now())
}

// trim is Python's str.strip, which counts four more control characters as space than Go.
func trim(_ *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	var chars string
	if err := args.Take(exec.KeywordArgument("chars", exec.AsValue(""), exec.StringArgument(&chars))); err != nil {
		return exec.AsValue(exec.ErrInvalidCall(err))
	}
	if chars != "" {
		return exec.AsValue(strings.Trim(in.String(), chars))
	}
	return exec.AsValue(strings.TrimFunc(in.String(), func(r rune) bool {
		return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f'
	}))
}

// toJSON is Python's json.dumps with ensure_ascii off. Go's encoder spaces, orders and
// escapes differently, and each difference would change the tokens.
func toJSON(_ *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	var indent int
	if err := args.Take(exec.KeywordArgument("indent", exec.AsValue(0), exec.IntArgument(&indent))); err != nil {
		return exec.AsValue(exec.ErrInvalidCall(err))
	}
	return exec.AsValue(dumps(in, strings.Repeat(" ", indent)))
}

func dumps(v *exec.Value, indent string) string {
	var items []string
	switch {
	case v.IsNil():
		return "null"
	case v.IsBool():
		return strings.ToLower(v.String())
	case v.IsString():
		return `"` + jsonEscapes.Replace(v.String()) + `"`
	case v.IsList():
		for i := range v.Len() {
			items = append(items, dumps(v.Index(i), indent))
		}
		return "[" + joinItems(items, indent) + "]"
	case v.IsDict():
		for _, key := range v.Keys() {
			value, _ := v.GetItem(key.String())
			items = append(items, dumps(key, indent)+": "+dumps(value, indent))
		}
		return "{" + joinItems(items, indent) + "}"
	default:
		return v.String()
	}
}

func joinItems(items []string, indent string) string {
	if indent == "" || len(items) == 0 {
		return strings.Join(items, ", ")
	}
	return strings.ReplaceAll("\n"+strings.Join(items, ",\n"), "\n", "\n"+indent) + "\n"
}

var jsonEscapes = func() *strings.Replacer {
	pairs := []string{`"`, `\"`, `\`, `\\`, "\b", `\b`, "\f", `\f`, "\n", `\n`, "\r", `\r`, "\t", `\t`}
	for control := range ' ' {
		pairs = append(pairs, string(control), fmt.Sprintf(`\u%04x`, control))
	}
	return strings.NewReplacer(pairs...)
}()
