package tokenize

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// config is what tokenizer_config.json and chat_template.jinja add to tokenizer.json.
type config struct {
	BOS         spelling             `json:"bos_token"`
	EOS         spelling             `json:"eos_token"`
	Pad         spelling             `json:"pad_token"`
	Unknown     spelling             `json:"unk_token"`
	Separator   spelling             `json:"sep_token"`
	Class       spelling             `json:"cls_token"`
	Mask        spelling             `json:"mask_token"`
	AddedTokens map[int32]addedToken `json:"added_tokens_decoder"`
	Template    templateSource       `json:"chat_template"`
}

func readConfig(dir string) (config, error) {
	var c config
	err := readJSON(filepath.Join(dir, "tokenizer_config.json"), &c)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	source, err := os.ReadFile(filepath.Join(dir, "chat_template.jinja"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	c.Template = templateSource(source)
	return c, err
}

// readJSON decodes one file into each of the targets.
func readJSON(path string, targets ...any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, target := range targets {
		if err := json.Unmarshal(data, target); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// A spelling is written as a string or, in older files, as a whole added token.
type spelling string

func (s *spelling) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(s))
	}
	var token addedToken
	err := json.Unmarshal(data, &token)
	*s = spelling(token.Content)
	return err
}

// A templateSource is written as a string, or as a list of named templates of which
// chat uses the default.
type templateSource string

func (s *templateSource) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(s))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	for _, named := range list {
		if named.Name == "default" {
			*s = templateSource(named.Template)
		}
	}
	return err
}
