package tokenize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// A definition is a tokenizer.json.
type definition struct {
	AddedTokens []addedToken `json:"added_tokens"`
	Normalizer  any          `json:"normalizer"`
	Decoder     decoder      `json:"decoder"`
	Model       struct {
		Vocab vocabulary `json:"vocab"`
	} `json:"model"`

	sections map[string]json.RawMessage // the whole file, for the native library
}

// A vocabulary is written as an object or, for a Unigram model, as a list of tokens and their scores.
type vocabulary map[string]int32

func (v *vocabulary) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*map[string]int32)(v))
	}
	var list [][1]string // which leaves the scores out
	err := json.Unmarshal(data, &list)
	*v = vocabulary{}
	for id, entry := range list {
		(*v)[entry[0]] = int32(id)
	}
	return err
}

// An addedToken is cut out of the text before the model sees it.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized bool   `json:"normalized"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
}

func readDefinition(path string) (*definition, error) {
	def := new(definition)
	if err := readJSON(path, &def.sections, def); err != nil {
		return nil, err
	}
	if len(def.Model.Vocab) == 0 {
		return nil, fmt.Errorf("%s has no vocabulary", path)
	}
	return def, nil
}

// addMissing takes on the tokens that only tokenizer_config.json lists, as transformers does.
func (d *definition) addMissing(tokens map[int32]addedToken) {
	for _, known := range d.AddedTokens {
		delete(tokens, known.ID)
	}
	for id, token := range tokens {
		token.ID = id
		d.AddedTokens = append(d.AddedTokens, token)
	}
	slices.SortFunc(d.AddedTokens, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
}

func (d *definition) id(token string) (int32, bool) {
	for _, added := range d.AddedTokens {
		if added.Content == token {
			return added.ID, true
		}
	}
	id, ok := d.Model.Vocab[token]
	return id, ok
}
