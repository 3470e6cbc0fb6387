package recipe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/selfplay"
)

// SearchMaster (arXiv 2608.01822): from a corpus alone, one policy proposes tasks and solves them,
// and the starting model verifies both. It is built from notes on the paper, so these are our choices:
//   - the tags, the prompts, the tools' arguments and the least use of tools;
//   - the gate and the best task go by the reward before the over-opening penalty, and ties to the first;
//   - a wrong answer pays that penalty too;
//   - equal tasks from one seed share their solvers;
//   - an attempt with no verdict is left out;
//   - a step makes one update, so the paper's clip acts only if optimizer.mini_batches is raised.
var searchMaster = Method{
	Name:     SearchMaster,
	Preset:   presetSearchMaster,
	Needs:    func(Settings) Needs { return Needs{Corpus: true, SelfPlay: true, Judge: true} },
	Validate: validateSearchMaster,
	Build:    buildSearchMaster,
}

// SearchMaster names the recipe that trains with no questions.
const SearchMaster = "searchmaster"

func presetSearchMaster(s *Settings, gpu bool) {
	s.Steps = 20
	s.Questions = 1
	s.Samples = 8
	s.Save.Every = 5
	s.Reward.EM = 0
	s.Loss.KL = 0.001
	s.Loss.ClipHigh = 0.28
	s.Loss.DualClip = 0
	s.Episode.Tools = "search,open,find"
	s.Episode.Prompt = selfplay.SolverPrompt
	s.Episode.Reminder = "\nThat was no call. I must use search, open, find or answer tags.\n"
	s.Episode.Turns = 6
	s.Episode.SnippetBytes = 200
	if gpu {
		s.Questions = 64
		s.Episode.Turns = 200
		s.Episode.Top = 10
	}
}

func validateSearchMaster(in Inputs) error {
	switch calls := in.Settings.SelfPlay.MinSearches + in.Settings.SelfPlay.MinOpens; {
	case !in.Settings.Reward.withoutCharges().isZero():
		return errors.New("searchmaster's rewards are set under selfplay: leave every weight under reward at 0, but for the prices")
	case in.Settings.Reward.Gate.Rule != "off":
		return errors.New("searchmaster's rewards are set under selfplay, so reward.gate.rule must be off")
	case in.Settings.Episode.PromptFromData:
		return errors.New("searchmaster writes its own questions, which have no rows: set episode.prompt_from_data=false")
	case in.Settings.SelfPlay.MinOpens > 0 && !in.Settings.Episode.Offers(rollout.Open):
		return errors.New("selfplay.min_opens needs the tool open: add it to episode.tools, or set selfplay.min_opens=0")
	case calls > in.Settings.Episode.Turns:
		return fmt.Errorf("selfplay.min_searches and selfplay.min_opens ask for %d calls, but episode.turns is %d: "+
			"raise episode.turns, or lower the other two", calls, in.Settings.Episode.Turns)
	}
	return nil
}

// selfPlay holds the rounds of the step that was last collected.
type selfPlay struct {
	Builder
	library    search.Library
	tried      []selfplay.Round
	kept       []selfplay.Round
	emptySteps int // in a row, that kept no seed
}

func buildSearchMaster(b Builder) (train.Recipe, error) {
	m := &selfPlay{Builder: b, library: b.Env.Searcher.(search.Library)} // as Prepare has checked
	r := b.Recipe(m.collect)
	r.Credit = b.Settings.Credit.comparing()
	r.Report = m.report
	return r, nil
}

// collect tries seed documents until enough are kept. Resuming needs only the run's seed and the step.
func (m *selfPlay) collect(ctx context.Context, step int) (groups []rollout.Group, err error) {
	if m.emptySteps == m.Settings.SelfPlay.MaxEmptySteps && m.emptySteps > 0 {
		return nil, fmt.Errorf("the last %d steps kept no seed document, and so trained nothing; in the last, %s. "+
			"Start from a model that writes better tasks, or raise selfplay.max_empty_steps", m.emptySteps, m.whyNone())
	}
	m.tried, m.kept = nil, nil
	wanted := m.Settings.Questions
	most := wanted * m.Settings.SelfPlay.SeedsPerTask
	for len(m.kept) < wanted && len(m.tried) < most {
		rounds, err := m.playRounds(ctx, step, min(wanted-len(m.kept), most-len(m.tried)))
		if err != nil {
			return nil, err
		}
		m.tried = append(m.tried, rounds...)
		for _, round := range rounds {
			if round.IsKept {
				m.kept = append(m.kept, round)
				groups = append(groups, round.Groups()...)
			}
		}
	}
	m.emptySteps++
	if len(m.kept) > 0 {
		m.emptySteps = 0
	}
	err = rollout.Each(ctx, len(groups), func(ctx context.Context, i int) error {
		for j, a := range groups[i] {
			if a.Failure == "" {
				groups[i][j].Reward = append(m.Settings.Reward.charges(a), a.Reward...)
			}
		}
		return m.addHookReward(ctx, step, groups[i])
	})
	if err != nil {
		return nil, err
	}
	return m.Settings.shuffled(groups, step), nil
}

// playRounds plays the step's next few seed documents.
func (m *selfPlay) playRounds(ctx context.Context, step, count int) ([]selfplay.Round, error) {
	game := selfplay.Game{Settings: m.Settings.SelfPlay, Env: m.Env, Verifier: m.Helpers.Judge, Solvers: m.Settings.Samples}
	rounds := make([]selfplay.Round, count)
	sampling := progress.Start("Sampling", count, "seeds")
	defer sampling.End()
	err := rollout.Each(ctx, count, func(ctx context.Context, i int) error {
		defer sampling.Done()
		seed := m.Settings.seed("seed", step, len(m.tried)+i)
		document, err := m.library.Document(int(uint64(seed) % uint64(m.library.Len())))
		if err != nil {
			return err
		}
		rounds[i], err = game.Play(ctx, document, seed)
		return err
	})
	return rounds, err
}

func (m *selfPlay) fates() map[selfplay.Fate]int {
	counts := map[selfplay.Fate]int{}
	for _, round := range m.tried {
		for _, p := range round.Proposals {
			counts[p.Fate]++
		}
	}
	return counts
}

func (m *selfPlay) whyNone() string {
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

func (m *selfPlay) report(step *train.Step) {
	metrics := step.Metrics
	counts := m.fates()
	metrics["seeds/tried"] = float64(len(m.tried))
	metrics["seeds/kept"] = float64(len(m.kept))
	for _, fate := range selfplay.Fates() {
		metrics["tasks/"+string(fate)] = float64(counts[fate])
	}
	var depth, solved float64
	for _, round := range m.tried {
		for _, p := range round.Proposals {
			if p.Solved > 0 {
				depth += float64(p.Depth)
				solved++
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
