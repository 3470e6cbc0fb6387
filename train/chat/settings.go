package chat

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/train/internal/thought"
)

// Settings say which model to ask, and what to do when it fails.
type Settings struct {
	// The [second model](chat.md), which acts as judge, simulator or writer of data: a local model, or with `chat.url` the server's name
	// for its model. If empty, it is `model` as it was before training.
	Model string `yaml:"model"`
	// The base URL of an OpenAI-compatible server, such as `http://localhost:8000/v1`, for the second model, which judges episodes,
	// simulates searches or writes data. It needs `chat.model`. If empty, that model runs on this machine.
	URL string `yaml:"url"`
	// The name of the environment variable that holds the API key for `chat.url`.
	KeyVariable string `yaml:"key_variable"`

	// Whether the second model's chat template lets it [think](chat.md#thinking) before it replies: `on`, `off`, or `auto` for the
	// template's own default. A server is told through `chat_template_kwargs`.
	Thinking string `yaml:"thinking"`

	// Seconds that the server at `chat.url` may take over one attempt at a request, up to 86400.
	Timeout float64 `yaml:"timeout"`
	// How many times a request to `chat.url` is tried again after a timeout or another temporary failure.
	Retries int `yaml:"retries"`
	// The most requests in flight to `chat.url` at once.
	Concurrency int `yaml:"concurrency"`
	// The most tokens in a local second model's prompt and reply together; a request that needs more fails. 0 means 8192, or the model's
	// limit if that is lower. In `forage train` with no `chat.model`, 0 means `episode.context`.
	Context int `yaml:"context"`
	// The number of [devices set aside for a local second model](scaling.md#a-second-model). With 0 it shares the policy's devices.
	Devices int `yaml:"devices"`
	// A folder that stores the second model's replies, so that no request is made twice. If empty, none are stored, except that
	// the `synth` commands use a folder beside their output.
	Cache string `yaml:"cache"`

	// How many times the second model is asked again after a reply that cannot be parsed.
	Corrections int `yaml:"corrections"`
	// The message that asks the second model to try again after a reply that cannot be parsed. It must hold `{cause}`, which says what was
	// wrong.
	CorrectionPrompt string `yaml:"correction_prompt"`
	// The share of recent requests to the second model that may fail or stay unparsable before the command stops, from 0 to 1. With 1, such
	// requests never stop it.
	MaxFailureRate float64 `yaml:"max_failure_rate"`

	// [More fields](chat.md#a-server) for each request to `chat.url`, as a JSON object or a mapping, such as `{"reasoning_effort": "low"}`.
	// A field that is null is left out of the request.
	Extra Extra `yaml:"extra"`
}

// Defaults returns the settings for a local model with no cache.
func Defaults() Settings {
	return Settings{
		Thinking: "auto", KeyVariable: "OPENAI_API_KEY", Timeout: 120, Retries: 4, Concurrency: 16, Corrections: 1, MaxFailureRate: 0.2,
		CorrectionPrompt: "Your reply could not be read: {cause}. Reply again, in exactly the form that was asked for.",
	}
}

// Validate returns an error that starts with the key at fault. The URL's form is checked by remote.NewChat.
func (s Settings) Validate() error {
	switch {
	case s.URL != "" && s.Model == "":
		return errors.New("url needs chat.model, the name that the server knows the model by")
	case s.Extra != "" && s.URL == "":
		return errors.New("extra is for a server, and needs chat.url")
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
	if _, err := s.Extra.Fields(); err != nil {
		return fmt.Errorf("extra %w", err)
	}
	if err := template.Check(s.CorrectionPrompt, "cause"); err != nil {
		return fmt.Errorf("correction_prompt %w", err)
	}
	return thought.Check(s.Thinking)
}
