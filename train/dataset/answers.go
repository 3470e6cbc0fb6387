package dataset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
)

// An answerList is a question's accepted answers, however a file writes them: as one, as a list or a list of lists,
// as SQuAD's or TriviaQA's object, or as any of these written out as text.
type answerList records.Texts

// answerSplit joins the answers of DeepResearcher's rows.
const answerSplit = "<|answer_split|>"

func (a *answerList) UnmarshalJSON(raw []byte) error {
	if raw[0] == '"' && bytes.ContainsAny(raw, "[{") {
		if err := records.CheckNoBrokenList(raw); err != nil {
			return fmt.Errorf("%w; if it is one answer, put it inside a list", err)
		}
		if literal := records.Literal(raw); literal[0] != '"' {
			if err := a.UnmarshalJSON(literal); err == nil { // and otherwise the text is the answer
				return nil
			}
		}
	}
	switch raw[0] {
	case 'n':
		return nil
	case '[':
		return a.readList(raw)
	case '{':
		var object struct{ Text, Value, Answer, Aliases answerList }
		err := json.Unmarshal(raw, &object)
		*a = slices.Concat(object.Text, object.Value, object.Answer, object.Aliases)
		if err != nil || object.Text != nil || len(*a) > 0 { // a question of SQuAD 2 may have an empty list
			return err
		}
	}
	return a.readOne(raw) // which refuses any other object
}

// quotedList matches a list of strings that is written out as text. Inside a list, other text such as "[0, 1]" is one answer.
var quotedList = regexp.MustCompile(`^"\[[\s[]*('|\\")`)

func (a *answerList) readList(raw []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(raw, &items); err != nil {
		return err
	}
	*a = answerList{}
	for _, item := range items {
		var part answerList
		read := part.UnmarshalJSON
		if item[0] == '"' && (!quotedList.Match(item) || records.CheckNoBrokenList(item) != nil) {
			read = part.readOne
		}
		if err := read(item); err != nil {
			return err
		}
		*a = append(*a, part...)
	}
	return nil
}

func (a *answerList) readOne(raw []byte) error {
	var text records.Text
	if err := text.UnmarshalJSON(raw); err != nil {
		return err
	}
	*a = answerList{text}
	if strings.Contains(string(text), answerSplit) {
		*a = nil
		for part := range strings.SplitSeq(string(text), answerSplit) {
			*a = append(*a, records.Text(strings.TrimSpace(part)))
		}
	}
	return nil
}
