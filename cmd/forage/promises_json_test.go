package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/webserve"
)

// releasedQuestion is the first in testdata/released/questions.jsonl.
const releasedQuestion = "what is the employer of the mayor of Kamo Mavi ?"

// jsonCommands run in order, in a copy of testdata/released. Between them they bring out the optional fields.
// One that starts with ! must fail, and still print its result.
var jsonCommands = []string{
	"index questions.jsonl --out small",
	"index --encoder encoder --set retriever.scan=codes --out small",
	"search --index index mayor",
	"index notes --out documents",
	"search --index documents mayor",
	"search --index index --queries queries.jsonl --qrels qrels.tsv",
	"data questions.jsonl sources.csv --index index",
	"split questions.jsonl --test 1 --out split",
	"plan --model model --gpu h100 --config runs/zerosearch/config.yaml",
	"! plan --model large --gpu rtx4090",
	"doctor --device cpu",
	"doctor --device cpu --install plugins",
	"! doctor --device cuda",
	"train --config runs/search-r1/config.yaml --dry-run",
	"train --config runs/search-r1/config.yaml --steps 1 --eval-data questions.jsonl --out run",
	"synth demos --config use.yaml --data questions.jsonl --index index --out demos.jsonl",
	"synth queries --config use.yaml --data questions.jsonl --index index --out keys.jsonl",
	"synth questions --config use.yaml --model run --data questions.jsonl --index index --out new.jsonl",
	"synth simulator --config use.yaml --model run --data questions.jsonl --index index --out searches.jsonl",
	"sft --config use.yaml --model model --data demos.jsonl --steps 1 --out tuned",
	"eval --config use.yaml --model run --data questions.jsonl --index index --samples 2 --judge --out a.jsonl",
	"eval --config use.yaml --model run --data questions.jsonl --index small --out b.jsonl",
	"eval --config use.yaml --model run --data sources.csv --index index",
	"eval --rollouts run",
	"compare a.jsonl b.jsonl",
	"compare --group one=a.jsonl --group two=a.jsonl --group two=b.jsonl",
	"ask --config use.yaml --model run --index index " + releasedQuestion,
	"ask --config use.yaml --model run --index documents " + releasedQuestion,
	"score --config use.yaml --model run queries.jsonl",
	"export run --out exported",
	"view run --html run.html",
}

// TestPromisesOfJSON lists the fields that commands print with --json, and those of the servers' replies.
func TestPromisesOfJSON(t *testing.T) {
	enterReleased(t)
	writeInputs(t)
	var lines []string
	for _, command := range jsonCommands {
		command, mustFail := strings.CutPrefix(command, "! ")
		var printed []string
		err := runInProcess(t.Context(), t, strings.Fields(command+" --json"), func(line string) { printed = append(printed, line) })
		if (err != nil) != mustFail || len(printed) == 0 {
			t.Fatalf("forage %s printed %d lines, and its error was %v", command, len(printed), err)
		}
		lines = append(lines, listJSON(t, nameOfOutput(command), printed...)...)
	}
	var routes []string
	for command, requests := range routeRequests {
		announcement, replies := listRoutes(t, command, requests)
		lines = append(lines, listJSON(t, nameOfOutput(command), announcement)...)
		routes = append(routes, replies...)
	}
	checkPromises(t, "json.list", lines)
	checkPromises(t, "routes.list", routes)

	for _, slow := range []string{"demo", "learn"} { // whose own tests check their lists
		lines = append(lines, strings.Split(golden.Read(t, packageDir+"/testdata/promised/"+slow+".list"), "\n")...)
	}
	for _, flag := range listFlags("", newApp().Commands) {
		name, printsJSON := strings.CutSuffix(strings.TrimSpace(flag), " --json")
		if printsJSON && !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+": ") }) {
			t.Errorf("forage %s has --json: add a call of it to jsonCommands", name)
		}
	}
}

// nameOfOutput is the command's name, with any flag that makes it print something else.
func nameOfOutput(command string) string {
	name := regexp.MustCompile(`^(synth )?\w+`).FindString(command)
	return name + regexp.MustCompile(` --(dry-run|rollouts|qrels|install|html|group)\b`).FindString(command)
}

func writeInputs(t *testing.T) {
	chat := httptest.NewServer(http.HandlerFunc(answerAnyPrompt))
	t.Cleanup(chat.Close)
	check(t, os.Mkdir("large", 0o755))
	check(t, os.Mkdir("notes", 0o755))
	check(t, os.CopyFS("encoder", os.DirFS(filepath.Join(packageDir, tinyEncoder))))
	for name, text := range map[string]string{
		"queries.jsonl":  `{"_id": "q", "text": "mayor of Kamo Mavi"}`,
		"notes/mayor.md": "the mayor of Kamo Mavi is Zula Zaro .",
		"qrels.tsv":      "q 0 1 1",
		"sources.csv":    "question,answer,data_source\n" + releasedQuestion + ",x,nq\n" + releasedQuestion + ",x,popqa",
		"large/config.json": `{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 11008,
			"num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 2, "max_position_embeddings": 32768}`,
		// The shapes are those of the released runs, so that no more is compiled.
		"use.yaml": `
episode: {prompt: "{question}", observation: " <information> {passages} </information>", passage: "{text}", reminder: " again",
  forced_answer: " <answer>", context: 96, turns: 3, turn_tokens: 32, answer_tokens: 4}
engine: {slots: 8, micro_batch: 256}
synth.questions: {samples: 2, min_oracle_f1: 0, min_retrieval_f1: 0}
chat: {model: mock, url: "` + chat.URL + `/v1"}`,
	} {
		check(t, os.WriteFile(name, []byte(text+"\n"), 0o644))
	}
}

// answerAnyPrompt is a chat server whose reply suits a judge, a writer and a reader. Its query finds the first question's evidence.
func answerAnyPrompt(w http.ResponseWriter, _ *http.Request) {
	const reply = "Question: Who is the mayor?\nAnswer: Zula Zaro\n- mayor Kamo Mavi Zula Zaro employer\n<score>1</score>"
	choice := map[string]any{"message": map[string]any{"content": reply}, "finish_reason": "stop"}
	webserve.Write(w, http.StatusOK, map[string]any{"choices": []any{choice}})
}

// listJSON writes a line, such as "search: $.hits[].id string", for each value in the documents.
func listJSON(t *testing.T, source string, documents ...string) (lines []string) {
	for _, document := range documents {
		lines = append(lines, listValues(source+": $", decodeJSON(t, document))...)
	}
	return lines
}

// keyedByData matches the objects whose keys are not names of fields.
var keyedByData = regexp.MustCompile(`\.(by_hops|by_source|curves|dropped|overlap|pass_at|sources)$`)

func listValues(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if keyedByData.MatchString(path) {
				key = "*"
			}
			lines = append(lines, listValues(path+"."+key, field)...)
		}
		return append(lines, path+" object")
	case []any:
		for _, item := range value {
			lines = append(lines, listValues(path+"[]", item)...)
		}
		return append(lines, path+" array")
	case float64:
		return []string{path + " number"}
	case nil:
		return []string{path + " null"}
	default:
		return []string{fmt.Sprintf("%s %T", path, value)}
	}
}

func decodeJSON(t *testing.T, document string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("%v: %s", err, document)
	}
	return value
}
