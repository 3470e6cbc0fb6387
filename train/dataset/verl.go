package dataset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
)

// A loose field has so common a name that other files may use it for something else. Then it stays empty.
type loose[T any] struct{ value T }

func (l *loose[T]) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, &l.value) != nil {
		*l = loose[T]{}
	}
	return nil
}

// verlFields are the columns of verl's Parquet, to which Search-R1 and StepSearch add.
type verlFields struct {
	Source      loose[records.Text] `json:"data_source"`
	Prompt      loose[prompt]       `json:"prompt"`
	RewardModel loose[struct {
		Truth json.RawMessage `json:"ground_truth"`
	}] `json:"reward_model"`
	ExtraInfo loose[struct {
		Question loose[string]   `json:"question"`
		Support  json.RawMessage `json:"support_docs"`
	}] `json:"extra_info"`
}

// A prompt is a conversation, or the text of a user's one message.
type prompt []Message

func (p *prompt) UnmarshalJSON(raw []byte) error {
	var text *string
	if json.Unmarshal(raw, &text) != nil {
		return json.Unmarshal(raw, (*[]Message)(p))
	}
	if text != nil {
		*p = prompt{{Role: "user", Content: *text}}
	}
	return nil
}

// question is what it ends with, without another trainer's instructions.
func (p prompt) question() (question string) {
	for i, m := range p {
		if parts := strings.Split(m.Content, "Question:"); m.Role == "user" || i == 0 && m.Role == "" {
			question = strings.TrimSpace(parts[len(parts)-1])
		}
	}
	return question
}

// liftVerl copies what verl nests to the fields that other formats use.
func (r *row) liftVerl() (err error) {
	info := r.ExtraInfo.value
	asked := r.Prompt.value.question()
	r.Question = cmp.Or(r.Question, r.Query.value, info.Question.value, asked)
	var truth struct {
		Target answerList      `json:"target"`
		Keys   []records.Texts `json:"search_keys"`
	}
	raw := records.Literal(r.RewardModel.value.Truth) // a column has one type, so those who mix data sets write objects out as text
	if strings.HasPrefix(string(raw), "{") {
		err = json.Unmarshal(raw, &truth)
	} else if raw != nil {
		err = json.Unmarshal(raw, &truth.Target)
	}
	if err != nil {
		return fmt.Errorf(`"ground_truth" should be an answer, a list of answers, or an object with them under "target", but is %.60s`,
			r.RewardModel.value.Truth)
	}
	var support []musiqueParagraph
	if info.Support != nil && json.Unmarshal(info.Support, &support) != nil {
		return fmt.Errorf(`"support_docs" should list objects with a "title" and a "paragraph_text", but is %.60s`, info.Support)
	}
	r.Answers = slices.Concat(r.Answers, truth.Target)
	r.Support = append(r.Support, support...)
	if r.Keys == nil {
		r.Keys = truth.Keys
	}
	return nil
}
