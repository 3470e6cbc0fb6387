package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

// A factWriter is a chat server that asks for the facts of the demo's world, reads them, and remembers none.
type factWriter struct {
	calls  atomic.Int64
	onCall atomic.Pointer[func(number int64)]
}

var fact = regexp.MustCompile(`(the \w+ of \w+ \w+) is (\w+ \w+) \.`)

func (f *factWriter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages []lm.Message }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return // whose sender has been killed
	}
	number := f.calls.Add(1)
	if onCall := f.onCall.Load(); onCall != nil {
		(*onCall)(number)
	}
	reply := "I do not know."
	if found := fact.FindStringSubmatch(request.Messages[len(request.Messages)-1].Content); found != nil {
		reply = fmt.Sprintf("Question: what is %s ?\nAnswer: %s", found[1], found[2])
	}
	choice := map[string]any{"message": map[string]any{"content": reply}, "finish_reason": "stop"}
	webserve.Write(w, http.StatusOK, map[string]any{"choices": []any{choice}})
}

const learnSteps = 24

// layOutNotes gives a folder a file for each of some facts, and settings under which the released model can be trained on them.
func layOutNotes(t *testing.T, dir, writer string) {
	check(t, os.MkdirAll(dir+"/notes", 0o755))
	check(t, os.CopyFS(dir+"/model", os.DirFS(packageDir+"/testdata/released/model")))
	count := 0
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, packageDir+"/testdata/released/corpus.jsonl.gz") {
		check(t, err)
		if count < 60 {
			check(t, os.WriteFile(fmt.Sprintf("%s/notes/%d.txt", dir, count), []byte(document.Text), 0o644))
		}
		count++
	}
	check(t, os.WriteFile(dir+"/tiny.yaml", []byte(`
deterministic: true
episode: {system: "", prompt: "{question}", observation: " <information> {passages} </information>", passage: "{text}",
  reminder: " again", forced_answer: " <answer>", context: 96, turns: 3, top: 1, turn_tokens: 32, answer_tokens: 4}
eval.rag_prompt: "{passages} {question}"
engine: {slots: 8, micro_batch: 256}
save.every: 2
synth.documents.two_hop_share: 0
chat: {model: mock, concurrency: 1, url: "`+writer+`/v1"}
`), 0o644))
}

func learnIn(t *testing.T, dir string, more ...string) (command *exec.Cmd, stdout, stderr *bytes.Buffer) {
	args := strings.Fields("learn notes --model model --config tiny.yaml --device cpu --warm-steps 2 --out out --steps")
	command = exec.CommandContext(t.Context(), "forage", append(append(args, fmt.Sprint(learnSteps)), more...)...)
	stdout, stderr = &bytes.Buffer{}, &bytes.Buffer{}
	command.Dir, command.Stdout, command.Stderr = dir, stdout, stderr
	return command, stdout, stderr
}

func learnWhole(t *testing.T, dir string, more ...string) (result, log string) {
	t.Helper()
	command, stdout, stderr := learnIn(t, dir, more...)
	if err := command.Run(); err != nil {
		t.Fatalf("%v:\n%s", err, stderr)
	}
	return stdout.String(), stderr.String()
}

func expectKilled(t *testing.T, command *exec.Cmd, stderr *bytes.Buffer) {
	t.Helper()
	if err := command.Wait(); fmt.Sprint(err) != "signal: killed" {
		t.Fatalf("it ended with %v:\n%s", err, stderr)
	}
}

func TestLearnGivesTheSameResultAfterKills(t *testing.T) {
	t.Chdir(t.TempDir())
	var writer factWriter
	server := httptest.NewServer(&writer)
	defer server.Close()
	layOutNotes(t, "unbroken", server.URL)
	layOutNotes(t, "killed", server.URL)

	want, log := learnWhole(t, "unbroken", "--json")
	checkPromises(t, "learn.list", listJSON(t, "learn", want))
	estimate, firstCommand := strings.Index(log, "This should take"), strings.Index(log, "\n$ forage index notes ")
	if estimate < 0 || firstCommand < estimate || strings.Count(log, "\n$ forage ") != 10 {
		t.Errorf("it did not first give its time, and then ten commands:\n%s", log)
	}
	checkHeldOutByDocument(t, "unbroken/out")
	calls := writer.calls.Swap(0)

	command, _, stderr := learnIn(t, "killed")
	check(t, command.Start())
	writer.onCall.Store(new(func(number int64) {
		if number == calls/2 {
			_ = command.Process.Kill()
		}
	}))
	expectKilled(t, command, stderr)
	writer.onCall.Store(nil)
	if _, err := os.Stat("killed/out/questions.jsonl"); err == nil {
		t.Fatal("the stage outlived the kill")
	}

	command, _, stderr = learnIn(t, "killed")
	check(t, command.Start())
	awaitFile(t, "killed/out/agent/checkpoints/step-000004", stderr)
	check(t, command.Process.Kill())
	expectKilled(t, command, stderr)

	got, log := learnWhole(t, "killed", "--json")
	if got != want || !strings.Contains(log, "$ forage train --resume out/agent") || strings.Contains(log, "$ forage sft") {
		t.Errorf("got %s\nwant %s\nafter:\n%s", got, want, log)
	}
	if repeated := writer.calls.Load() - calls; repeated > 10 {
		t.Errorf("%d of the writer's %d calls were made again", repeated, calls)
	}
	compareRuns(t, "unbroken/out/agent", "killed/out/agent", learnSteps)

	check(t, os.WriteFile("killed/own.csv", []byte("question,answer\nwhat is the employer of Dula Diro ?,Batu Duko\n"), 0o644))
	text, _ := learnWhole(t, "killed", "--eval-data", "own.csv")
	const howToAsk = "forage ask --model out/agent --index out/index 'what is"
	for _, part := range []string{"untrained one-shot RAG", "empty retriever  ", "On the 1 question of own.csv", howToAsk} {
		if !strings.Contains(text, part) {
			t.Errorf("the result lacks %q:\n%s", part, text)
		}
	}
	expectRefusals(t, "killed")
}

func awaitFile(t *testing.T, path string, log fmt.Stringer) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
	t.Fatalf("%s never came:\n%s", path, log)
}

func checkHeldOutByDocument(t *testing.T, dir string) {
	titles := regexp.MustCompile(`"title":"[^"]+"`)
	trained, held := golden.Read(t, dir+"/data/train.jsonl"), titles.FindAllString(golden.Read(t, dir+"/data/test.jsonl"), -1)
	for _, title := range held {
		if strings.Contains(trained, title) {
			t.Errorf("%s gave both kinds of question", title)
		}
	}
	if len(held) < 8 || !strings.Contains(trained, `"model_labelled":true`) {
		t.Errorf("%d questions were held out of:\n%s", len(held), trained)
	}
}

func expectRefusals(t *testing.T, dir string) {
	expect := func(cause string, more ...string) {
		command, _, stderr := learnIn(t, dir, more...)
		if err := command.Run(); err == nil || !strings.Contains(stderr.String(), cause) {
			t.Errorf("with %q it ended with %v:\n%s", more, err, stderr)
		}
	}
	expect(`out was started with episode.top="1"`, "--set", "episode.top=2")
	expect(`out was started with no reward.recall`, "--set", "reward.recall=1")
	expect("typo.csv: no such file", "--eval-data", "typo.csv")
	expect(`out was started with the documents ["notes"]`, "model")
	lock := flock.New(filepath.Join(dir, "out/.lock"))
	check(t, lock.Lock())
	defer lock.Close()
	expect("out is in use by another forage learn")
}
