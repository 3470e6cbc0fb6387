package records

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var literalToken = regexp.MustCompile(`^\s*((?:array|np\.\w+)\(|(?:,\s*dtype=[^()]*)?\)|` +
	`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.+-]+|[][{},:])`)

var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// Literal returns the list or the object that a JSON string holds written out, and any other value as it is.
func Literal(value json.RawMessage) json.RawMessage {
	var text string
	if !bytes.HasPrefix(value, []byte(`"`)) || json.Unmarshal(value, &text) != nil {
		return value
	}
	if literal, isLiteral := literalToJSON(strings.TrimSpace(text)); isLiteral {
		return literal
	}
	return value
}

func startsAsList(text string) bool {
	return listOpening.MatchString(text)
}

var listOpening = regexp.MustCompile(`^\s*(array\()?\[\s*(['"]|np\.)`)

// CheckNoBrokenList refuses a JSON string that starts as a list of strings, and that Literal cannot read.
func CheckNoBrokenList(value json.RawMessage) error {
	var text string
	if json.Unmarshal(value, &text) == nil && startsAsList(text) && Literal(value)[0] == '"' {
		return brokenList(text)
	}
	return nil
}

func brokenList(text string) error {
	return fmt.Errorf("%.40q starts as a list, but is not one in JSON or Python", text)
}

// literalToJSON reads a list or an object as JSON writes it, or as pandas does: in Python's
// notation, or in NumPy's, which has no commas.
func literalToJSON(text string) (json.RawMessage, bool) {
	if text == "" || text[0] != '[' && text[0] != '{' && !strings.HasPrefix(text, "array([") {
		return nil, false
	}
	if json.Valid([]byte(text)) {
		return json.RawMessage(text), true
	}
	var out []byte
	for afterValue := false; text != ""; {
		found := literalToken.FindStringSubmatch(text)
		if found == nil {
			return nil, false
		}
		token := found[1]
		text = text[len(found[0]):]
		if strings.HasSuffix(token, "(") || strings.HasSuffix(token, ")") { // around an array or a scalar of NumPy's
			continue
		}
		if token == "]" {
			out = bytes.TrimSuffix(out, []byte(","))
		}
		if afterValue && !strings.Contains("]},:", token) {
			out = append(out, ',')
		}
		afterValue = !strings.Contains("[{,:", token)
		if word, isPython := pythonWords[token]; isPython {
			token = word
		} else if token[0] == '\'' || token[0] == '"' {
			value, isString := unquotePython(token)
			if !isString {
				return nil, false
			}
			quoted, _ := json.Marshal(value) // any string can be
			token = string(quoted)
		}
		out = append(out, token...)
	}
	return out, json.Valid(out)
}

func unquotePython(quoted string) (string, bool) {
	var value []rune
	for rest := quoted[1 : len(quoted)-1]; rest != ""; {
		// \xe9 is a character in Python, where it would be a byte in Go.
		r, _, tail, err := strconv.UnquoteChar(rest, quoted[0])
		if err != nil {
			return "", false
		}
		value = append(value, r)
		rest = tail
	}
	return string(value), true
}
