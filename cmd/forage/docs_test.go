package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/search/remote"
)

func pages(t *testing.T) []string {
	root, err := filepath.Abs("../..")
	check(t, err)
	list, _ := filepath.Glob(root + "/docs/*.md")
	return append(list, root+"/README.md", root+"/examples/README.md", root+"/examples/first-hour.sh", root+"/examples/smollm2/run.sh")
}

func TestTheDocsUseCommandsAndFlagsThatExist(t *testing.T) {
	calls := 0
	for _, page := range pages(t) {
		text := strings.ReplaceAll(golden.Read(t, page), "\\\n", "")
		for _, call := range regexp.MustCompile("(?m)(?:^|`)(?:bin/)?forage ([^`#\n]+)").FindAllStringSubmatch(text, -1) {
			app := newApp()
			doNothing(app.Commands)
			if err := app.Run(append([]string{"forage"}, flagsFirst(app.Commands, strings.Fields(call[1]))...)); err != nil {
				t.Errorf("%s: forage %s: %v", page, call[1], err)
			}
			calls++
		}
	}
	if calls < 10 {
		t.Errorf("found only %d commands", calls)
	}
}

func doNothing(commands []*cli.Command) {
	for _, command := range commands {
		doNothing(command.Subcommands)
		if command.Subcommands == nil {
			command.Action = func(*cli.Context) error { return nil }
		}
	}
}

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	anchorOf := strings.NewReplacer(" ", "-", "`", "", ",", "", "'", "", ":", "")
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(golden.Read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !strings.Contains(anchorOf.Replace(strings.ToLower(golden.Read(t, target))), "#-"+link[2]+"\n") {
				t.Errorf("%s: %s has no heading %s", page, link[1], link[2])
			}
		}
	}
}

// cannotRun matches the commands that need a GPU, a paid service, or a model that can write. The demo, learn and
// sampling on servers have tests of their own.
var cannotRun = regexp.MustCompile(
	`^demo|^learn|--device cuda|^train.*--devices 8|web:|sampler\.urls|^synth (queries --model|questions|simulator)`)

// standIns replace what is large. tiny is a random byte-level model.
var standIns = [][2]string{
	{`(Qwen|google|HuggingFaceTB)/\S+|\bMODEL\b`, "tiny"},
	{`intfloat/\S+`, "bert"}, {`cross-encoder/\S+`, "reranker"},
	{`hf://\S*wiki-18-corpus\S*(.*--vectors) .*`, "flat-index/corpus.jsonl$1 flat-index/part_aa flat-index/part_ab"},
	{`hf://\S*(wiki-18|Corpus)\S*`, "wiki-18.jsonl.gz"},
	{`hf://\S+|\bDATA\b`, "train.jsonl"},
	{`episode.protocol=native`, "$0 --set episode.template=tools.jinja"},
	{`--steps \d+`, "--steps 4"}, {`@\d+`, "@best --steps 6"}, {`--test \d+`, "--test 1"}, {`--port \d+`, ""},
}

// cutDown is put after the settings of a command that loads a model.
const cutDown = `questions=2 samples=2 optimizer.mini_batches=1 save.every=1 engine.slots=1 engine.micro_batch=640
	chat.url= chat.context=640 chat.max_failure_rate=1
	episode.context=640 episode.prompt={question} episode.reminder=? episode.forced_answer=<answer>
	episode.answer_tokens=4 episode.turn_tokens=8 episode.observation_tokens=60
	episode.passage={text} episode.turns=4 eval.rag_prompt={passages}{question}
	selfplay.prompt={document} selfplay.gate=false selfplay.proposers=2 selfplay.seeds_per_task=1 episode.prompt_from_data=false`

// TestTheDocsCommandsRun gives each page a folder that holds every file and run that the docs speak of.
func TestTheDocsCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a minute")
	}
	shareDevice(t, false)
	all, furnished := pages(t), furnish(t)
	index, err := bm25.Open(filepath.Join(furnished, "wiki.idx"), bm25.Defaults())
	check(t, err)
	routes := http.NewServeMux()
	remote.Handle(routes, index, 3)
	retriever := httptest.NewServer(routes)
	defer retriever.Close()

	ran := 0
	for _, page := range all {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Chdir(t.TempDir())
			check(t, os.CopyFS(".", os.DirFS(furnished)))
			for _, command := range commandsOf(t, page) {
				if !cannotRun.MatchString(command) {
					runCutDown(t, strings.ReplaceAll(command, "http://localhost:8000/retrieve", retriever.URL+"/retrieve"))
					ran++
				}
			}
		})
	}
	t.Logf("ran %d commands", ran)
	if ran < 50 {
		t.Error("that is too few")
	}
}

func commandsOf(t *testing.T, page string) (commands []string) {
	text := strings.ReplaceAll(golden.Read(t, page), "\\\n", "")
	if strings.HasSuffix(page, "run.sh") { // whose commands have variables, so it is run with a forage that prints them
		const printing = `forage() { echo forage "$@"; }; export -f forage; "$0" out train.jsonl`
		script := exec.CommandContext(t.Context(), "bash", "-c", printing, page)
		printed, err := script.Output()
		check(t, err)
		text = string(printed)
	} else if strings.HasSuffix(page, ".md") {
		text = strings.Join(regexp.MustCompile("(?s)```sh\n.*?```").FindAllString(text, -1), "\n")
	}
	for _, call := range regexp.MustCompile(`(?m)^(?:\ttimeout .*m |\[\[.*\|\| |bin/)?forage ([^|\n]+)`).FindAllStringSubmatch(text, -1) {
		commands = append(commands, call[1])
	}
	return commands
}

func furnish(t *testing.T) string {
	dir := t.TempDir()
	lay := exec.CommandContext(t.Context(), "sh", "testdata/furnish.sh", dir)
	if output, err := lay.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Chdir(dir)
	for _, command := range []string{
		"index train.jsonl --out wiki.idx", "index train.jsonl --out a.idx",
		"index train.jsonl --out b.idx", "index train.jsonl --out c.idx",
		"train --config my.yaml --set lora.rank=4 --out runs/a",
		"train --config my.yaml --out runs/b", "train --config my.yaml --out runs/warm",
		"eval --model runs/a --data train.jsonl --out before.jsonl", "eval --model runs/b --data train.jsonl --out after.jsonl",
	} {
		runCutDown(t, command)
	}
	return dir
}

func runCutDown(t *testing.T, command string) {
	t.Helper()
	cut := command
	for _, s := range standIns {
		cut = regexp.MustCompile(s[0]).ReplaceAllString(cut, s[1])
	}
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+cut).Output()
	check(t, err)
	args := strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")
	if i := slices.Index(args, "--out"); i >= 0 {
		check(t, os.RemoveAll(args[i+1]))
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err = runInProcess(ctx, t, append(args, cutsFor(args[0], command)...), func(line string) {
		if strings.Contains(line, "http://127.0.0.1") && (args[0] == "serve" || args[0] == "view") {
			stop()
		}
	})
	if err != nil && ctx.Err() == nil {
		t.Errorf("forage %s: %v", command, err)
	}
}

func cutsFor(name, command string) (args []string) {
	if name == "serve" || name == "view" {
		args = []string{"--port", "0"}
	}
	if regexp.MustCompile(`papers/(search-r1|slate|searchmaster)`).MatchString(command) {
		args = append(args, "--set", "retriever.encoder=bert", "--set", "retriever.max_tokens=0")
	}
	loadsAModel := slices.Contains([]string{"train", "sft", "eval", "ask", "serve", "synth"}, name)
	if !loadsAModel || strings.Contains(command, "--resume") || strings.Contains(command, "--fork") {
		return args
	}
	sets := append(strings.Fields(cutDown), "steps=2")
	if strings.Contains(command, "examples/papers") {
		sets = append(sets, "model=tiny", "chat.model=")
		if !strings.Contains(command, "searchmaster") {
			sets = append(sets, "data=train.jsonl")
		}
	}
	for _, set := range sets {
		args = append(args, "--set", set)
	}
	return args
}
