package selfplay

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/template"
)

// Settings holds the filters and rewards of self-play.
type Settings struct {
	// The prompt that asks the policy, as proposer, to write a task starting from a seed document. It must hold `{document}`.
	Prompt string `yaml:"prompt"`
	// Proposer episodes sampled for each seed document, which form one group.
	Proposers int `yaml:"proposers"`
	// Seed documents that a step may try for each one that it is to keep. A step tries at most this many times `questions`.
	SeedsPerTask int `yaml:"seeds_per_task"`
	// Steps in a row that may keep no seed document before the run stops. 0 means no limit.
	MaxEmptySteps int `yaml:"max_empty_steps"`

	// The fewest searches that a proposer must make for its task to be accepted. 0 turns this filter off.
	MinSearches int `yaml:"min_searches"`
	// The fewest `open` calls that a proposer must make for its task to be accepted. 0 turns this filter off.
	MinOpens int `yaml:"min_opens"`
	// The fewest items, apart by `;` or a new line, that a proposer must list between its `<chain>` tags, as the steps from its
	// seed document to the answer. 0 turns this filter off.
	MinChain int `yaml:"min_chain"`
	// Whether a proposed task is rejected unless the judge finds it sound, and backed by what the proposer read.
	CheckValid bool `yaml:"check_valid"`
	// Whether a proposed task is rejected if the judge can answer it without searching.
	CheckUnknown bool `yaml:"check_unknown"`
	// Whether a seed document is trained on only if its best task earns more than `selfplay.floor`, before the over-opening penalty.
	Gate bool `yaml:"gate"`

	// The penalty for a proposer that falls short of `selfplay.min_searches` or `selfplay.min_opens`, and for a solver that calls no tool.
	// Such an episode's reward is minus this.
	IdlePenalty float64 `yaml:"idle_penalty"`
	// The proposer's reward for a well-formed task that `selfplay.check_valid` or `selfplay.check_unknown` rejects. It must be at most
	// `selfplay.floor`.
	InvalidReward float64 `yaml:"invalid_reward"`
	// The proposer's reward for a task that all solvers or none get right, which must be below 1. For a task that only some get right, the
	// reward rises from this to 1 with the searches that it takes.
	Floor float64 `yaml:"floor"`
	// The search depth at which a proposer's reward reaches 1. A task's depth is the fewest distinct queries of any solver that got it
	// right.
	FullDepth int `yaml:"full_depth"`

	// The penalty for opening documents in place of searching.
	OverOpening OverOpening `yaml:"over_opening"`
}

// OverOpening charges for opening documents instead of searching. The charge rises from
// nothing, at From opens a search, to Penalty, at To.
type OverOpening struct {
	// The most that is subtracted from an episode's reward for opening many documents for each search. 0 turns the penalty off.
	Penalty float64 `yaml:"penalty"`
	// The ratio of opens to searches at which the over-opening penalty starts.
	From float64 `yaml:"from"`
	// The ratio of opens to searches at which the over-opening penalty is at its full size. It must be above `selfplay.over_opening.from`.
	To float64 `yaml:"to"`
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
	case s.Proposers < 1 || s.Proposers > 1<<16:
		return errors.New("proposers must be from 1 to 65536")
	case s.SeedsPerTask < 1 || s.SeedsPerTask > 1<<16:
		return errors.New("seeds_per_task must be from 1 to 65536")
	case s.FullDepth < 1:
		return errors.New("full_depth must be at least 1")
	case s.Floor >= 1:
		return errors.New("floor must be below 1")
	case s.InvalidReward > s.Floor:
		return fmt.Errorf("invalid_reward is %v, and must be at most selfplay.floor, which is %v", s.InvalidReward, s.Floor)
	case s.OverOpening.To <= s.OverOpening.From:
		return errors.New("over_opening.to must be above selfplay.over_opening.from")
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
