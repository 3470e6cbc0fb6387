package dataset

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// nestedRows returns the questions inside a record that holds many, as those of SQuAD, KorQuAD, MRQA and TriviaQA do.
// Each gets the title and the context that it lies under. It returns nil for any other record.
func nestedRows(raw, title json.RawMessage) (rows []json.RawMessage) {
	var nest struct {
		Title, Context        json.RawMessage
		Data, Paragraphs, QAs loose[[]json.RawMessage]
	}
	if json.Unmarshal(raw, &nest) != nil {
		return nil
	}
	if nest.Title != nil {
		title = nest.Title
	}
	for _, question := range nest.QAs.value {
		rows = append(rows, under(title, nest.Context, question))
	}
	for _, paragraph := range nest.Paragraphs.value {
		rows = append(rows, nestedRows(paragraph, title)...)
	}
	if slices.ContainsFunc(nest.Data.value, func(item json.RawMessage) bool { return item[0] != '{' }) {
		return rows
	}
	for _, item := range nest.Data.value {
		if inside := nestedRows(item, title); inside != nil {
			rows = append(rows, inside...)
		} else {
			rows = append(rows, item)
		}
	}
	return rows
}

func isMRQAHeader(raw json.RawMessage) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal(raw, &fields) == nil && len(fields) == 1 && fields["header"] != nil
}

func under(title, context, question json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(question, &fields) != nil || fields == nil {
		return question // to be refused as a row
	}
	for name, value := range map[string]json.RawMessage{"title": title, "context": context} {
		if value != nil && fields[name] == nil {
			fields[name] = value
		}
	}
	row, _ := json.Marshal(fields) // which was JSON already
	return row
}

// isSQuAD reports a row whose answers are spans of its one paragraph.
func (r *row) isSQuAD() bool {
	return len(r.Context) == 1 && r.Facts == nil && bytes.Contains(r.raw, []byte("answer_start"))
}

// liftSQuAD gives that paragraph its title, which is written as in Wikipedia's addresses.
func (r *row) liftSQuAD() {
	if !r.isSQuAD() {
		return
	}
	title := r.Context[0].Title
	_ = json.Unmarshal(r.extra["title"], &title) // which need not be there
	r.Context[0].Document = newParagraph(strings.ReplaceAll(title, "_", " "), r.Context[0].Text)
}
