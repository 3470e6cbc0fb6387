package recipe

// SearchMaster (arXiv 2608.01822): from a corpus alone, one policy proposes tasks and solves them,
// and its frozen start verifies both. It is built from notes on the paper, so these are our choices:
//   - the tags, the prompts, the tools' arguments and the least use of tools;
//   - the gate and the best task go by the reward before the over-opening penalty, and ties to the first;
//   - a wrong answer pays that penalty too;
//   - equal tasks from one seed share their solvers;
//   - an attempt with no verdict is left out.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/selfplay"
)

// SearchMaster names the recipe that trains with no questions.
const SearchMaster = "searchmaster"

func searchMasterPreset(s *Settings, gpu bool) {
	s.Steps, s.Questions, s.Samples, s.Save.Every = 20, 1, 8, 5
	s.Reward.EM, s.Loss.KL, s.Loss.ClipHigh, s.Loss.DualClip = 0, 0.001, 0.28, 0
	e := &s.Episode
	e.Tools, e.Prompt, e.Turns, e.SnippetBytes = "search,open,find", selfplay.SolverPrompt, 6, 200
	e.Reminder = "\nThat was no call. I must use search, open, find or answer tags.\n"
	if gpu {
		s.Questions, e.Turns, e.Top = 64, 200, 10
	}
}

// A mastery is SearchMaster's state within a step.
type mastery struct {
	builder
	library search.Library
	tried   []selfplay.Round
	kept    []selfplay.Round
	barren  int // steps in a row that kept no seed
}

func searchMaster(_ context.Context, b builder) (train.Recipe, error) {
	library, isLibrary := b.env.Searcher.(search.Library)
	switch {
	case !isLibrary || library.Len() == 0:
		return train.Recipe{}, errors.New("searchmaster draws its seeds from an index, and has none")
	case !b.Reward.isSilent() || b.Reward.Gate.Rule != "off":
		return train.Recipe{}, errors.New("searchmaster's rewards are set under selfplay, and those under reward must stay 0")
	case b.SelfPlay.MinOpens > 0 && !b.env.Offers(rollout.Open) || b.SelfPlay.MinSearches+b.SelfPlay.MinOpens > b.Episode.Turns:
		return train.Recipe{}, errors.New("with these episode.tools and episode.turns, no proposer can meet selfplay.min_searches and selfplay.min_opens")
	}
	m := &mastery{builder: b, library: library}
	r := b.reinforcing(m.collect)
	r.Credit, r.Report = b.Credit.comparing(), m.report
	return r, nil
}

// collect tries seeds until enough are kept. Which ones follows from the step alone, so a resumed run needs no position.
func (m *mastery) collect(ctx context.Context, step int) (groups []rollout.Group, err error) {
	if m.barren == m.SelfPlay.MaxEmptySteps && m.barren > 0 {
		return nil, fmt.Errorf("the last %d steps kept no seed, which is all that selfplay.max_empty_steps allows; in the last, %s", m.barren, m.whyNone())
	}
	game := selfplay.Game{Settings: m.SelfPlay, Env: m.env, Verifier: m.helpers.Judge, Solvers: m.Samples}
	m.tried, m.kept = nil, nil
	for most := m.Questions * m.SelfPlay.SeedsPerTask; len(m.kept) < m.Questions && len(m.tried) < most; {
		rounds := make([]selfplay.Round, min(m.Questions-len(m.kept), most-len(m.tried)))
		err := rollout.Each(ctx, len(rounds), func(ctx context.Context, i int) error {
			seed := m.seed("seed", step, len(m.tried)+i)
			document, err := m.library.Document(int(uint64(seed) % uint64(m.library.Len())))
			if err == nil {
				rounds[i], err = game.Play(ctx, document, seed)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		m.tried = append(m.tried, rounds...)
		for _, round := range rounds {
			if round.IsKept {
				m.kept, groups = append(m.kept, round), append(groups, round.Groups()...)
			}
		}
	}
	if m.barren++; len(m.kept) > 0 {
		m.barren = 0
	}
	if err := rollout.Each(ctx, len(groups), func(ctx context.Context, i int) error { return m.addOwnReward(ctx, step, groups[i]) }); err != nil {
		return nil, err
	}
	return m.shuffled(groups, step), nil
}

func (m *mastery) fates() map[selfplay.Fate]int {
	counts := map[selfplay.Fate]int{}
	for _, round := range m.tried {
		for _, p := range round.Proposals {
			counts[p.Fate]++
		}
	}
	return counts
}

func (m *mastery) whyNone() string {
	var reasons []string
	counts := m.fates()
	for _, fate := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprint(counts[fate], " ", fate))
	}
	return fmt.Sprintf("the tasks of %d seeds were: %s", len(m.tried), strings.Join(reasons, ", "))
}

// An accepted task is one that solvers were trained on.
type accepted struct {
	dataset.Row
	ModelLabelled bool     `json:"model_labelled"`
	Step          int      `json:"step"`
	Seed          string   `json:"seed_id"`
	Chain         []string `json:"chain"`
	Solved        int      `json:"solved"`
	Depth         int      `json:"depth"`
}

func (m *mastery) report(step *train.Step) {
	metrics, counts := step.Metrics, m.fates()
	metrics["seeds/tried"], metrics["seeds/kept"] = float64(len(m.tried)), float64(len(m.kept))
	for _, fate := range selfplay.Fates() {
		metrics["tasks/"+string(fate)] = float64(counts[fate])
	}
	var depth, solved float64
	for _, round := range m.tried {
		for _, p := range round.Proposals {
			if p.Solved > 0 {
				depth, solved = depth+float64(p.Depth), solved+1
				metrics["tasks/depth"] = depth / solved
			}
		}
		if !round.IsKept {
			step.Dropped = append(step.Dropped, round.Proposers())
		}
	}
	for i, round := range m.kept {
		if p := round.Proposals[round.Best]; p.Solvers != nil {
			q := p.Task.Question
			q.ID = fmt.Sprint("step-", step.Number, "-", i+1)
			step.Tasks = append(step.Tasks, accepted{q.Row(), true, step.Number, round.Seed.ID, p.Chain, p.Solved, p.Depth})
		}
	}
	if len(m.kept) == 0 {
		step.Note = "No seed was kept, so nothing was trained; " + m.whyNone()
	}
}
