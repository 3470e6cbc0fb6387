package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/forage/forage/search"
)

type request struct {
	Messages []struct {
		Role    string
		Content content
	}
	Temperature   *float64
	Seed          *int64
	N             *int
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// content is a string, or a list of parts.
type content string

func (c *content) UnmarshalJSON(raw []byte) error {
	if raw[0] != '[' {
		return json.Unmarshal(raw, (*string)(c))
	}
	var parts []struct{ Type, Text string }
	err := json.Unmarshal(raw, &parts)
	for _, part := range parts {
		if part.Type != "text" {
			return fmt.Errorf("a message can hold only text, not %q", part.Type)
		}
		*c += content(part.Text + "\n")
	}
	return err
}

// question is the last message. The model was trained on single questions, so the earlier ones are not shown to it.
func (r request) question() (string, error) {
	switch last := len(r.Messages) - 1; {
	case last < 0 || r.Messages[last].Role != "user" || strings.TrimSpace(string(r.Messages[last].Content)) == "":
		return "", errors.New(`"messages" must end with the user's question`)
	case r.N != nil && *r.N != 1:
		return "", errors.New(`"n" must be 1`)
	case r.Temperature != nil && !(*r.Temperature == 0 || *r.Temperature >= 1e-3 && *r.Temperature <= 2):
		return "", errors.New(`"temperature" must be 0, or from 0.001 to 2`)
	default:
		question := strings.TrimSpace(string(r.Messages[last].Content))
		return question, search.Check(question, 1)
	}
}
