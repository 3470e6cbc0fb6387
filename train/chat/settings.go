package chat

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings say which model to ask, and what to do when it fails.
type Settings struct {
	Model       string `yaml:"model"`        // a local model, or with a URL the server's name for its model; by default `model`
	URL         string `yaml:"url"`          // of an OpenAI-compatible server, such as `http://localhost:8000/v1`
	KeyVariable string `yaml:"key_variable"` // the environment variable that holds the server's key

	Timeout     float64 `yaml:"timeout"`     // seconds an attempt
	Retries     int     `yaml:"retries"`     // further attempts
	Concurrency int     `yaml:"concurrency"` // requests to the server at once
	Context     int     `yaml:"context"`     // tokens of a local model's prompt and reply. 0 means 8192 or the model's limit, but `episode.context` for the starting model in `train`
	Devices     int     `yaml:"devices"`     // [devices that a local model has to itself](scaling.md#a-second-model); 0 shares the policy's
	Cache       string  `yaml:"cache"`       // a folder for replies. `synth` puts one beside its output

	Corrections      int     `yaml:"corrections"`       // further tries after an unreadable reply
	CorrectionPrompt string  `yaml:"correction_prompt"` // the message that asks for one; takes `{cause}`
	MaxFailureRate   float64 `yaml:"max_failure_rate"`  // the share of failed or unreadable requests above which a job stops
}

// Defaults returns the settings for a local model with no cache.
func Defaults() Settings {
	return Settings{
		KeyVariable: "OPENAI_API_KEY", Timeout: 120, Retries: 4, Concurrency: 16, Corrections: 1, MaxFailureRate: 0.2,
		CorrectionPrompt: "Your reply could not be read: {cause}. Reply again, in exactly the form that was asked for.",
	}
}

// Validate returns an error that starts with the key at fault. The URL's form is checked by remote.NewChat.
func (s Settings) Validate() error {
	switch {
	case s.URL != "" && s.Model == "":
		return errors.New("url needs chat.model, the name that the server knows the model by")
	case !(s.Timeout > 0 && s.Timeout <= 86400):
		return errors.New("timeout must be positive, and at most 86400 seconds")
	case s.Retries < 0:
		return errors.New("retries must be at least 0")
	case s.Concurrency < 1:
		return errors.New("concurrency must be at least 1")
	case s.Context < 0:
		return errors.New("context must be at least 0")
	case s.Corrections < 0:
		return errors.New("corrections must be at least 0")
	case !(s.MaxFailureRate >= 0 && s.MaxFailureRate <= 1):
		return errors.New("max_failure_rate must be from 0 to 1")
	}
	if err := template.Check(s.CorrectionPrompt, "cause"); err != nil {
		return fmt.Errorf("correction_prompt %w", err)
	}
	return nil
}
