package dataset

import (
	"encoding/json"
	"fmt"

	"github.com/forage/forage/internal/records"
)

// Columns name the fields that hold a file's questions and answers, where those are not the usual ones.
type Columns struct {
	// The [column or field](data.md#question-files) that holds the question in every file of questions. Dots lead into an object. If it is
	// empty, the usual names are tried.
	Question string `yaml:"question"`
	// The column or field that holds the answer, or the list of answers, in every file of questions. If it is empty, the usual names are
	// tried.
	Answer string `yaml:"answer"`
}

// takeColumns reads the named fields in place of the usual ones.
func (r *row) takeColumns(c Columns) error {
	// SimpleQA's and PopQA's names are a last resort, since other files have a category or choices under them.
	if c.Question == "" && isBlank(r.Question) && records.Field(r.raw, "problem") != nil {
		c.Question = "problem"
	}
	if c.Answer == "" && r.answers() == nil && records.Field(r.raw, "possible_answers") != nil {
		c.Answer = "possible_answers"
	}
	if c.Question != "" {
		var text records.Text
		if err := r.readColumn(c.Question, "a question", &text); err != nil {
			return err
		}
		r.Question = string(text)
	}
	if c.Answer == "" {
		return nil
	}
	r.GoldenAnswers, r.Answer, r.Answers, r.FinalAnswer, r.Aliases = nil, nil, nil, nil, nil
	return r.readColumn(c.Answer, "an answer or a list of them", &r.Answer)
}

func (r *row) readColumn(name, what string, into any) error {
	value := records.Field(r.raw, name)
	if value == nil {
		return fmt.Errorf("the row has no %q, which a setting under columns names", name)
	}
	if json.Unmarshal(value, into) != nil {
		return fmt.Errorf("%q should be %s, but is %.60s", name, what, value)
	}
	return nil
}
