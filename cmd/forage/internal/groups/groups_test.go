package groups

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/eval"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// answers makes a row for each digit, which is its exact match.
func answers(model, data, digits string, changes ...func(*eval.Row)) (rows []eval.Row) {
	for i, digit := range digits {
		row := eval.Row{
			Version: 1, File: data + ".jsonl", Mode: eval.Agent, Number: i, ID: fmt.Sprint(i), EM: float64(digit - '0'),
			Setup: eval.Setup{Model: model, ModelHash: model, DataHash: data, Corpus: "wiki", CorpusHash: "1"},
		}
		for _, change := range changes {
			change(&row)
		}
		rows = append(rows, row)
	}
	return rows
}

func write(t *testing.T, path string, rows ...[]eval.Row) {
	check(t, records.Write(path, slices.Concat(rows...)))
}

// writeRun logs a step for each held-out score.
func writeRun(t *testing.T, dir, config string, scores ...float64) {
	heldOut := []rundir.Input{{Name: "/data/dev.jsonl", SHA256: "d"}, {Name: "wiki", SHA256: "1"}}
	r, err := rundir.Create(dir, []byte(config), rundir.Manifest{HeldOut: heldOut})
	check(t, err)
	for i, score := range scores {
		check(t, r.AppendMetrics(map[string]float64{"step": float64(i + 1), "eval/em": score}))
	}
	check(t, r.Close())
}

// furnish writes two methods on three seeds and two data sets.
func furnish(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, digits := range map[string]string{
		"a1": "11000000", "a2": "11100000", "a3": "10000000", "b1": "11111000", "b2": "11110100", "b3": "11111110",
	} {
		nq := answers(name, "nq", digits)
		if name == "b2" { // as when questions end in another order
			slices.Reverse(nq)
		}
		write(t, name, nq, answers(name, "pop", digits[1:5]))
	}
}

func score(specs ...string) (*Comparison, *Table, error) {
	c, err := Open(specs)
	if err != nil {
		return nil, nil, err
	}
	table, err := c.Score("em")
	return c, table, err
}

func mustScore(t *testing.T, specs ...string) (*Comparison, *Table) {
	t.Helper()
	c, table, err := score(specs...)
	check(t, err)
	return c, table
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want\n%s\nin\n%s", want, got)
		}
	}
}

// The numbers are from statsmodels' analysis of variance and SciPy's t.
func TestEachFormatHasARowAMethodAndAColumnADataSet(t *testing.T) {
	furnish(t)
	c, table := mustScore(t, "a=a?", "b=b1", "b=b[23]")
	if c.Warnings != nil {
		t.Errorf("warned %q", c.Warnings)
	}
	wantText(t, table.Markdown(), `| method | seeds | nq (n = 8) | pop (n = 4) |
| --- | --- | --- | --- |
| a | 3 | 0.250 ± 0.125 [0.000, 0.679] | 0.250 ± 0.250 [0.000, 0.975] |
| b | 3 | 0.708 ± 0.144 [0.262, 1.000] | 0.917 ± 0.144 [0.558, 1.000] |
| b − a |  | +0.458 [-0.058, +0.975] | +0.667 [-0.050, +1.000] |
`)
	wantText(t, table.LaTeX(), `\begin{tabular}{lccc}`, `\hline
b $-$ a &  & {$+0.458$} & {$+0.667$} \\
 &  & {\scriptsize$[-0.058, +0.975]$} & {\scriptsize$[-0.050, +1.000]$} \\
\hline
\end{tabular}`)
	wantText(t, table.CSV(), "group,mode,metric,baseline,baseline_mode,nq n,nq seeds,nq mean,nq sd,nq low,nq high,",
		"\nb,agent,em,a,agent,8,3,0.708333,0.144338,0.261918,1.000000,,0.458333,-0.057986,0.974652,,4,3,0.916667,")
}

func TestNamesStayTextInEachFormat(t *testing.T) {
	furnish(t)
	const name = "=kl=0.1,\n\"a|b\" & 5%"
	write(t, "lr=3", answers("c", "@x_y", "10"))
	_, table := mustScore(t, name+"=lr=3", "b=lr=3")
	wantText(t, table.Text(), `=kl=0.1, "a|b" & 5%      1`)
	wantText(t, table.Markdown(), `| =kl=0.1, "a\|b" \& 5% | 1 |`, `@x\_y`, `| b − =kl=0.1, "a\|b" \& 5% |`)
	wantText(t, table.LaTeX(), `\& 5\% & 1 &`, `@x\_y`, `\& 5\% &  &`)
	rows, err := csv.NewReader(strings.NewReader(table.CSV())).ReadAll()
	check(t, err)
	if rows[1][0] != "'"+name || rows[2][3] != "'"+name || rows[0][5] != "'@x_y n" {
		t.Errorf("got %q", rows)
	}
}

func TestModesAreRowsAndEachHasItsBaseline(t *testing.T) {
	t.Chdir(t.TempDir())
	in := func(mode eval.Mode) func(*eval.Row) { return func(r *eval.Row) { r.Mode = mode } }
	write(t, "a", answers("a", "nq", "1000"), answers("a", "nq", "1100", in("rag")))
	write(t, "b", answers("b", "nq", "1110", in("rag")), answers("b", "nq", "1110", in("closed")))
	_, both := mustScore(t, "a=a", "b=b")
	wantText(t, both.Markdown(), "| b (rag) − a (rag) |  | +0.250 [-0.546, +1.000]† |", "| b (closed) − a (agent) |  | +0.500 ")
	wantText(t, both.Markdown(), "† The interval")
	_, alone := mustScore(t, "a=a")
	wantText(t, alone.Markdown(), "| a (rag) − a (agent) |  | +0.250 ")
}

func TestRunsAloneGiveTheirLastHeldOutScores(t *testing.T) {
	t.Chdir(t.TempDir())
	for i, last := range []float64{0.4, 0.5, 0.6} {
		writeRun(t, fmt.Sprint("runs/", i), fmt.Sprint("seed: ", i), 0.9, last)
	}
	c, table := mustScore(t, "a=runs/*/")
	wantText(t, table.Markdown(), "| method | seeds | dev |", "| a | 3 | 0.500 ± 0.100 [0.252, 0.748]‡ |") // 4.303 × 0.1 / √3
	if c.Warnings != nil {
		t.Errorf("warned %q", c.Warnings)
	}
}

func TestARunsHeldOutSetsAreColumns(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRun(t, "run", "seed: 1")
	line := `{"step": 1, "eval/em": 0.5, "eval/em/nq": 0.25, "eval/em/popqa": 0.75}` + "\n"
	check(t, os.WriteFile("run/metrics.jsonl", []byte(line), 0o644))
	_, table := mustScore(t, "a=run")
	wantText(t, table.Markdown(), "| method | seeds | nq | popqa |", "| a | 1 | 0.250 | 0.750 |")
}

func TestThePlotNeedsRunsAndWarnsOfUnequalOnes(t *testing.T) {
	furnishOddities(t)
	c, _ := mustScore(t, "a=r?")
	_, err := c.Plot([]string{"eval/em"})
	check(t, err)
	wantText(t, strings.Join(c.Warnings, "\n"), `not all runs of "a" have eval/em at some steps, first at 2`)
	c, _ = mustScore(t, "a=a?")
	_, err = c.Plot([]string{"eval/em"})
	wantText(t, fmt.Sprint(err), `"a" has no run to plot`)
}

func TestAColumnIsOfTheQuestionsThatAllHave(t *testing.T) {
	furnish(t)
	write(t, "short", answers("c", "nq", "01", func(r *eval.Row) { r.File = "/elsewhere/renamed.jsonl" }))
	c, table := mustScore(t, "a=a?", "c=short")
	wantText(t, table.Markdown(), "| nq (n = 2) | pop (n = 4) |", "| a | 3 | 0.833 ± 0.289 ", "| c | 1 | 0.500 [0.000, 1.000]† |  |")
	wantText(t, strings.Join(c.Warnings, "\n"), "only 2 of 8 questions of nq", "short has 2", `"c" has no em on pop`, `"c" has one seed`)
}

func furnishOddities(t *testing.T) {
	furnish(t)
	writeRun(t, "r1", "seed: 1\nloss: {kl: 1}", 0.1, 0.2)
	writeRun(t, "r2", "seed: 1\nloss: {kl: 2}", 0.3)
	writeRun(t, "unscored", "seed: 3")
	writeRun(t, "damaged", "seed: 4")
	check(t, os.WriteFile("damaged/metrics.jsonl", []byte("{\n"+`{"step": 2, "eval/em": 0}`+"\n"), 0o644))
	check(t, os.Mkdir("folder", 0o755))
	check(t, os.Symlink("a1", "link"))
	for _, dir := range []string{"r1", "r2"} {
		checkpoint, err := filepath.Abs(dir + "/checkpoints/step-000001")
		check(t, err)
		write(t, "of-"+dir, answers(checkpoint, "nq", "10"))
	}
	write(t, "x=a1", answers("c", "nq", "10"))
	write(t, "empty")
	write(t, "zeros", answers("c", "nq", "00"))
	write(t, "copy", answers("a1", "nq", "11000000"))
	write(t, "joined", answers("c", "nq", "10"), answers("d", "nq", "10"))
	write(t, "doubled", answers("c", "nq", "10"), answers("c", "nq", "10"))
	write(t, "resampled", answers("a1", "nq", "10", func(r *eval.Row) { r.Setup.SettingsHash = "2" }))
	write(t, "edited", answers("c", "nq", "10", func(r *eval.Row) { r.Setup.DataHash = "2" }))
	write(t, "apart", answers("c", "nq", "10", func(r *eval.Row) { r.ID = "other" }))
	write(t, "web", answers("c", "nq", "10", func(r *eval.Row) { r.Setup.Corpus, r.Setup.CorpusHash = "news", "2" }))
}

func TestWhatCannotBeComparedIsRefused(t *testing.T) {
	furnishOddities(t)
	for specs, want := range map[string]string{
		"a1":              "is not NAME=PATH",
		"=a1":             "is not NAME=PATH",
		"a=q*":            `no file or run matches "q*"`,
		"a=x=a1":          `could be named "a" or "a=x"`,
		"a=a1 a\t=a2":     "would look the same",
		"a=a1 a=link":     "has a1 twice, the second time as link",
		"a=a1 a=copy":     "a1 and copy are results of the same weights",
		"a=folder":        "folder is a folder but not a run",
		"a=empty":         "empty:1: the file holds no results",
		"a=joined":        "joined:3: the row is of another model",
		"a=doubled":       "doubled:3: the row repeats the question of line 1",
		"a=a1 b=edited":   "a1 and edited were scored on different data",
		"a=a1 b=apart":    "apart has no question of nq in common",
		"a=a1 b=r1":       `"b" has only runs`,
		"a=r1 a=unscored": "unscored has logged no eval/em",
	} {
		if _, _, err := score(strings.Split(specs, " ")...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", specs, err, want)
		}
	}
}

func TestWhatIsDoubtfulIsWarnedOf(t *testing.T) {
	furnishOddities(t)
	for specs, wanted := range map[string][]string{
		"a=r?":             {"both have the seed 1", "more than the seed: loss.kl", "r1 was last scored at step 2, and r2 at step 1"},
		"a=of-r?":          {"r1 and r2 both have the seed 1"},
		"a=damaged":        {"the log of damaged is damaged: it lacks step 1"},
		"a=a1 b=a1":        {`a1 is in both "a" and "b"`},
		"a=a1 a=resampled": {"the spread may not be that of training", `only 1 of the 2 seeds of "a" have em on pop`},
		"a=a1 b=web":       {"between a1 and web, the corpus differs: wiki against news"},
		"a=a? a=r1":        {`the runs of "a" number 1, and its seeds with results 3`},
		"a=zeros":          {"its interval has no width"},
	} {
		c, _ := mustScore(t, strings.Fields(specs)...)
		wantText(t, strings.Join(c.Warnings, "\n"), wanted...)
	}
}

func TestEachSourceOfAFileIsAColumn(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a", answers("a", "test", "1101", func(row *eval.Row) { row.Source = []string{"nq", "wiki.2"}[row.Number/2] }))
	_, table := mustScore(t, "a=a")
	wantText(t, table.Markdown(), "| nq (n = 2) | wiki.2 (n = 2) |", "| 1.000 ", "| 0.500 ")
}
