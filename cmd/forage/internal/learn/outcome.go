package learn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/table"
	"github.com/forage/forage/train/eval"
)

// An Outcome is what a job ends with.
type Outcome struct {
	Model string      `json:"model"`
	Index string      `json:"index"`
	Sets  []ScoredSet `json:"scores"`

	example string // a question that was scored, whether or not it was answered well
}

// A ScoredSet is one file of questions, as each system answered it.
type ScoredSet struct {
	Data    string  `json:"data"`
	N       int     `json:"n"`
	Systems []Score `json:"systems"`
	// The trained agent's gains in F1: over the better of the untrained two, over the warm start, and over itself with no results.
	OverUntrained Gain `json:"over_untrained"`
	OverWarmStart Gain `json:"over_warm_start"`
	OverEmpty     Gain `json:"over_empty_retriever"`
}

// A Score holds one system's means.
type Score struct {
	Name string  `json:"name"`
	EM   float64 `json:"em"`
	F1   float64 `json:"f1"`
}

// A Gain is a paired difference, with its 95% interval.
type Gain struct {
	F1       float64    `json:"f1"`
	Interval [2]float64 `json:"interval"`
}

func (g Gain) isClear() bool { return g.Interval[0] > 0 }

func (g Gain) String() string {
	return fmt.Sprintf("%+.3f, with a 95%% interval of %+.3f to %+.3f", g.F1, g.Interval[0], g.Interval[1])
}

// The systems, in the order of the table.
const (
	untrainedAgent = iota
	untrainedRAG
	warmStart
	trainedAgent
	emptyRetriever
)

var systems = []struct {
	name, file string
	mode       eval.Mode
}{
	untrainedAgent: {"untrained agent", "untrained", eval.Agent},
	untrainedRAG:   {"untrained one-shot RAG", "untrained", eval.RAG},
	warmStart:      {"warm start", "warm", eval.Agent},
	trainedAgent:   {"trained agent", "agent", eval.Agent},
	emptyRetriever: {"trained agent, empty retriever", "empty", eval.Agent},
}

func (f *folder) outcome() (Outcome, error) {
	o := Outcome{Model: f.path(agentRun), Index: f.path(indexDir)}
	for _, questions := range f.questionSets() {
		results := make([][]eval.Row, len(systems))
		for i, system := range systems {
			rows, err := eval.ReadRows(questions.resultsOf(system.file))
			if err != nil {
				return o, err
			}
			results[i] = slices.DeleteFunc(rows, func(row eval.Row) bool { return row.Mode != system.mode })
			slices.SortFunc(results[i], func(a, b eval.Row) int { return a.Number - b.Number })
		}
		set, err := scoreSet(questions.name, results)
		if err != nil {
			return o, err
		}
		o.Sets = append(o.Sets, set)
		o.example = results[trainedAgent][0].Question
	}
	return o, nil
}

func scoreSet(name string, results [][]eval.Row) (ScoredSet, error) {
	set := ScoredSet{Data: name, N: len(results[trainedAgent])}
	played := make([]eval.System, len(systems))
	for i, system := range systems {
		rows := results[i]
		played[i] = eval.System{Name: system.name, Rows: rows}
		score := Score{Name: system.name}
		for _, row := range rows {
			score.EM += row.EM / float64(len(rows))
			score.F1 += row.F1 / float64(len(rows))
		}
		set.Systems = append(set.Systems, score)
	}
	untrained := untrainedAgent
	if set.Systems[untrainedRAG].F1 > set.Systems[untrainedAgent].F1 {
		untrained = untrainedRAG
	}
	gains := map[int]*Gain{untrained: &set.OverUntrained, warmStart: &set.OverWarmStart, emptyRetriever: &set.OverEmpty}
	for baseline, gain := range gains {
		differences, err := eval.Compare(played[baseline], played[trainedAgent])
		if err != nil {
			return set, err
		}
		f1 := differences[slices.IndexFunc(differences, func(d eval.Difference) bool { return d.Metric == "f1" })]
		*gain = Gain{f1.Difference, f1.Interval}
	}
	return set, nil
}

// String gives the table, the verdict, and what to do next.
func (o Outcome) String() string {
	var text strings.Builder
	for _, set := range o.Sets {
		rows := [][]string{{"", "exact match", "F1"}}
		for _, score := range set.Systems {
			rows = append(rows, []string{score.Name, fmt.Sprintf("%.3f", score.EM), fmt.Sprintf("%.3f", score.F1)})
		}
		fmt.Fprintf(&text, "\nOn the %s of %s:\n%s\n%s\n",
			english.Plural(set.N, "question", ""), set.Data, table.Text(rows), strings.Join(set.verdict(), "\n"))
	}
	using := []string{"--model", o.Model, "--index", o.Index}
	fmt.Fprintf(&text, "\nTo ask, to serve, and to read the training's episodes:\n  %s\n  %s\n  %s",
		commandLine(slices.Concat([]string{"ask"}, using, []string{o.example})...),
		commandLine(append([]string{"serve"}, using...)...), commandLine("view", asArguments([]string{o.Model})[0]))
	return text.String()
}

func (s ScoredSet) verdict() []string {
	const least = 20 // below which a bootstrap's interval is much too narrow
	if s.N < least {
		return []string{fmt.Sprintf("These are too few to tell whether training helped: give at least %d, as --eval-data.", least)}
	}
	say := func(g Gain, clear, unclear, worse string) string {
		switch {
		case g.isClear():
			return fmt.Sprintf("%s (F1 %s).", clear, g)
		case g.Interval[1] < 0:
			return fmt.Sprintf("%s (F1 %s).", worse, g)
		}
		return fmt.Sprintf("%s (F1 %s).", unclear, g)
	}
	return []string{
		say(s.OverUntrained, "Training helped: the agent beats the untrained model at its best",
			"Training did not help, as far as these questions show: the agent is level with the untrained model at its best",
			"Training did not help: the agent is worse than the untrained model at its best"),
		say(s.OverWarmStart, "Reinforcement learning added to the warm start",
			"Reinforcement learning added nothing to the warm start that these questions can show",
			"Reinforcement learning made the warm start worse, so use that instead"),
		say(s.OverEmpty, "The answers come from searching: they are better than with an empty retriever",
			"The answers may be guesses: they are no better than with an empty retriever",
			"Searching does harm: the answers are worse than with an empty retriever"),
	}
}
