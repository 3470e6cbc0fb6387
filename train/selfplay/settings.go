package selfplay

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings holds the filters and rewards of self-play.
type Settings struct {
	Prompt        string `yaml:"prompt"`          // the proposer's; takes `{document}`
	Proposers     int    `yaml:"proposers"`       // a seed
	SeedsPerTask  int    `yaml:"seeds_per_task"`  // a step tries at most this many times `questions` seeds
	MaxEmptySteps int    `yaml:"max_empty_steps"` // in a row that keep no seed, before the run stops; 0 is no limit

	MinSearches  int  `yaml:"min_searches"`  // of a proposer
	MinOpens     int  `yaml:"min_opens"`     // of a proposer
	MinChain     int  `yaml:"min_chain"`     // links
	CheckValid   bool `yaml:"check_valid"`   // the verifier must find a task valid
	CheckUnknown bool `yaml:"check_unknown"` // and must not answer it from memory
	Gate         bool `yaml:"gate"`          // keep only seeds whose best task earns more than the floor

	IdlePenalty   float64 `yaml:"idle_penalty"`   // for too few calls
	InvalidReward float64 `yaml:"invalid_reward"` // for a well-formed task that the verifier drops
	Floor         float64 `yaml:"floor"`          // of the depth reward
	FullDepth     int     `yaml:"full_depth"`     // the searches at which that reaches 1

	OverOpening OverOpening `yaml:"over_opening"`
}

// OverOpening charges for opening documents instead of searching. The charge rises from
// nothing, at From opens a search, to Penalty, at To.
type OverOpening struct {
	Penalty float64 `yaml:"penalty"` // the most that over-opening costs
	From    float64 `yaml:"from"`    // opens a search at which it starts to
	To      float64 `yaml:"to"`      // and at which it costs the most
}

// Defaults has SearchMaster's numbers.
func Defaults() Settings {
	return Settings{
		Prompt: proposerPrompt, Proposers: 8, SeedsPerTask: 8, MaxEmptySteps: 3,
		MinSearches: 2, MinOpens: 1, MinChain: 2, CheckValid: true, CheckUnknown: true, Gate: true,
		IdlePenalty: 0.5, InvalidReward: 0.1, Floor: 0.2, FullDepth: 10, OverOpening: OverOpening{0.5, 1.5, 2.5},
	}
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch {
	case min(s.Proposers, s.SeedsPerTask, s.FullDepth) < 1 || max(s.Proposers, s.SeedsPerTask) > 1<<16:
		return errors.New("proposers, seeds_per_task and full_depth must be at least 1, and the first two at most 65536")
	case s.Floor >= 1 || s.InvalidReward > s.Floor:
		return errors.New("floor must be below 1, and at least invalid_reward")
	case s.OverOpening.To <= s.OverOpening.From:
		return errors.New("over_opening.to must be above over_opening.from")
	}
	if err := template.Check(s.Prompt, "document"); err != nil {
		return fmt.Errorf("prompt %w", err)
	}
	return nil
}

const tools = `Begin every step by reasoning between <think> and </think>. ` +
	`Then make one call, whose result will follow between <information> and </information>:
- <search>a query</search> lists documents, with the start of each.
- <open>a title, or a number from that list</open> shows a document. Add "page 2" for its second page.
- <find>some text</find> shows where that text stands in the open document.
`

// SolverPrompt describes all three tools.
const SolverPrompt = "Find the answer to the question below. " + tools +
	`To finish, write the answer, in as few words as you can, between <answer> and </answer>.

Question: {question}`

const proposerPrompt = `Write a hard question, starting from the document below. ` +
	`Pick something that it names, search for a document about that, read it, and go on from there to a third and further. ` +
	`The question must need every link of this chain, so that no one document answers it, and it must have one short answer. ` +
	tools +
	`To finish, write <chain>the links, with ; between them</chain>, then <question>the question</question>, ` +
	`then <answer>its answer</answer>.

Document: {document}`
