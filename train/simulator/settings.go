package simulator

import (
	"errors"
	"fmt"
	"math"

	"github.com/forage/forage/internal/template"
)

// Settings say how a simulator is asked. Each prompt takes {query}, and may take {question},
// {answer}, {count} and {quality}.
type Settings struct {
	// Whether the search simulator has been [fine-tuned for the job](zerosearch.md#tuning-one). If true, it is asked with
	// `simulator.tuned_prompt`, in place of `simulator.useful_prompt` and `simulator.noisy_prompt`.
	Tuned bool `yaml:"tuned"`
	// The temperature at which the search simulator writes documents. 0 is greedy.
	Temperature float64 `yaml:"temperature"`
	// The most tokens that the search simulator may write for one search.
	ReplyTokens int `yaml:"reply_tokens"`
	// The schedule for the probability that a simulated search returns noisy documents.
	Curriculum Curriculum `yaml:"noise"`
	// The prompt that asks the search simulator for useful documents, which help to answer the question, unless `simulator.tuned` is
	// true. It must hold `{query}`, and may hold `{question}`, `{answer}`, `{count}` (`episode.top`) and `{quality}` (the word "useful").
	// A line `--- assistant` or `--- user` starts another message.
	UsefulPrompt string `yaml:"useful_prompt"`
	// The prompt that asks the search simulator for noisy documents, which look relevant and do not help, unless `simulator.tuned` is
	// true. It must hold `{query}`, and may hold `{question}`, `{answer}`, `{count}` (`episode.top`) and `{quality}` (the word "noisy").
	// A line `--- assistant` or `--- user` starts another message.
	NoisyPrompt string `yaml:"noisy_prompt"`
	// The prompt for both useful and noisy documents when `simulator.tuned` is true. It must hold `{query}`, and may hold `{question}`,
	// `{answer}`, `{count}` and `{quality}`, which is `useful` or `noisy`.
	TunedPrompt string `yaml:"tuned_prompt"`
}

// A Curriculum raises the chance of noise, slowly at first.
type Curriculum struct {
	// The probability, from 0 to 1, that a simulated search returns noisy documents at the start of training.
	Start float64 `yaml:"start"`
	// The probability, from 0 to 1, that a simulated search returns noisy documents from step `simulator.noise.steps` on.
	End float64 `yaml:"end"`
	// The base of the exponential curve on which the probability of noise goes from `simulator.noise.start` to `simulator.noise.end`. It
	// must be positive. 1 gives a straight line, and a higher base leaves more of the change until late.
	Base float64 `yaml:"base"`
	// Training steps that the probability of noise takes to reach `simulator.noise.end`. 0 means the run's `steps`.
	Steps int `yaml:"steps"`
}

// At returns the chance at a step, counted from 1, of a run of this many.
func (c Curriculum) At(step, steps int) float64 {
	if c.Steps > 0 {
		steps = c.Steps
	}
	share := min(float64(step)/float64(steps), 1)
	if c.Base != 1 {
		share = (math.Pow(c.Base, share) - 1) / (c.Base - 1)
	}
	return c.Start + share*(c.End-c.Start)
}

// Defaults has the numbers of ZeroSearch's code.
func Defaults() Settings {
	return Settings{
		Temperature: 0.8, ReplyTokens: 600, Curriculum: Curriculum{End: 0.5, Base: 4},
		UsefulPrompt: usefulPrompt, NoisyPrompt: noisyPrompt, TunedPrompt: tunedPrompt,
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch c := s.Curriculum; {
	case s.ReplyTokens < 1:
		return errors.New("reply_tokens must be at least 1")
	case c.Start > 1:
		return errors.New("noise.start is a probability, and must be at most 1")
	case c.End > 1:
		return errors.New("noise.end is a probability, and must be at most 1")
	case c.Base <= 0:
		return errors.New("noise.base must be positive")
	}
	for _, t := range []struct{ key, prompt string }{
		{"useful_prompt", s.UsefulPrompt},
		{"noisy_prompt", s.NoisyPrompt},
		{"tuned_prompt", s.TunedPrompt},
	} {
		if err := template.Check(t.prompt, "query", "question", "answer", "count", "quality"); err != nil {
			return fmt.Errorf("%s %w", t.key, err)
		}
	}
	return nil
}

const role = `Act as a search engine. For each query, write short documents of about 30 words, ` +
	`each on a line that starts with "Doc 1:", "Doc 2:" and so on. `

const usefulPrompt = role + `They should hold what the query asks for, and agree with the answer that the searcher is after.

The searcher's question: Where was the author of Emma born?
Its answer: Steventon
Write 2 for the query: Jane Austen birthplace
--- assistant
Doc 1: Jane Austen was born in 1775 at the rectory of Steventon, a village in Hampshire.
Doc 2: Steventon is best known as the place where Austen spent her first twenty-five years.
--- user
The searcher's question: {question}
Its answer: {answer}
Write {count} for the query: {query}`

const noisyPrompt = role + `They should be near the subject, but not hold what the query asks for.

Write 2 for the query: Jane Austen birthplace
--- assistant
Doc 1: Several of Jane Austen's novels have been filmed, some of them many times.
Doc 2: Writers' houses are popular with visitors, and many are now museums.
--- user
Write {count} for the query: {query}`

const tunedPrompt = role + `Useful documents hold what the query asks for, and noisy ones do not.

The searcher's question: {question}
Its answer: {answer}
Write {count} {quality} documents for the query: {query}`
