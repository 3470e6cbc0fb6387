package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestALoRARunFindsItsOwnBaseAndNoOther(t *testing.T) {
	enterReleased(t)
	check(t, os.WriteFile("text.jsonl", []byte(`{"text": "the birthplace of Dula Diro is Dumo Zavi ."}`), 0o600))
	check(t, os.CopyFS("here/model", os.DirFS("model")))
	check(t, os.Link("questions.jsonl", "here/questions.jsonl"))
	const train = "train --config runs/search-r1/config.yaml --steps 1 --set lora.rank=2 --data here/questions.jsonl"
	mustRun(t, train+" --model here/model --out here/warm")
	mustRun(t, train+" --model here/warm --out here/run")
	want := mustRun(t, "score text.jsonl --json --model here/run")
	scoresTheSame := func(arguments string) {
		t.Helper()
		if got := mustRun(t, "score text.jsonl --json "+arguments); !slices.Equal(got, want) {
			t.Errorf("%s gave %s, want %s", arguments, got, want)
		}
	}
	refuses := func(command, want string) {
		t.Helper()
		if err := runInProcess(t.Context(), t, strings.Fields(command), func(string) {}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", command, err, want)
		}
	}

	check(t, os.Rename("here", "there"))
	check(t, os.Rename("model", "original"))
	scoresTheSame("--model there/run")
	mustRun(t, "plan --model there/run")

	weights, err := os.ReadFile("there/model/model.safetensors")
	check(t, err)
	weights[len(weights)-2]++
	check(t, os.WriteFile("there/model/model.safetensors", weights, 0o600))
	for _, command := range []string{"score text.jsonl --model there/run", "export there/warm --out hf"} {
		refuses(command, "is not the model that the adapter")
	}
	scoresTheSame("--model there/run --base original")
	mustRun(t, "export there/warm --base original --out hf")
	refuses("score text.jsonl --model original --base original", "is no adapter")

	mustRun(t, "train --resume there/warm --steps 2 --base original")
	mustRun(t, "train --resume there/run --steps 2 --set base=original")
}
