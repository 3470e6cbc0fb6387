package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
)

// writerSettings fit S3-R1's pipeline to a writer that knows only the world's words.
var writerSettings = []string{
	`episode.passage="{text} "`, `synth.questions.prompt="{passages}"`, `synth.questions.reader_prompt="{passages} {question}"`,
	"synth.questions.top=2", "synth.reply_tokens=16", "chat.corrections=0", "chat.max_failure_rate=1", "chat.context=64",
	"synth.questions.max_similarity=1", // since all of the world's questions share most of their words
}

// writerSteps are few, so that the writer makes mistakes of its own for the checks to find.
const writerSteps = "steps=250"

// trainOnWrittenQuestions starts from the questions of two hops alone, as S3-R1 starts from MuSiQue's.
// A second tiny model writes a question of one hop from the passages of each anchor.
func (a arm) trainOnWrittenQuestions(dir string, seed int, settings []string) error {
	at := func(name string) string { return filepath.Join(dir, name) }
	config, err := os.ReadFile(at("run/config.yaml"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(at("config.yaml"), config, 0o644); err != nil {
		return err
	}
	if err := os.RemoveAll(at("run")); err != nil {
		return err
	}
	if err := writeLessons(at("train.jsonl"), at("two-hop.jsonl"), at("lessons.jsonl")); err != nil {
		return err
	}
	if err := makeWriter(at("start"), at("writer-start"), seed); err != nil {
		return err
	}
	tune := []string{"sft", "--config", at("warm/config.yaml"), "--model", at("writer-start"), "--data", at("lessons.jsonl")}
	if err := call(append(tune, "--out", at("writer")), writerSteps, "optimizer.learning_rate=3e-3"); err != nil {
		return err
	}
	write := []string{"synth", "questions", "--config", at("config.yaml"), "--data", at("two-hop.jsonl"), "--out", at("written.jsonl")}
	if err := call(write, slices.Concat(writerSettings, a.writing, []string{"chat.model=" + at("writer")})...); err != nil {
		return err
	}
	train := []string{"train", "--config", at("config.yaml"), "--data", at("two-hop.jsonl"), "--data", at("written.jsonl")}
	return call(append(train, "--out", at("run")), settings...)
}

// writeLessons writes the questions of two hops, and from them the conversations that teach the writer to ask and to read.
func writeLessons(questions, twoHopsPath, lessonsPath string) error {
	file, err := dataset.Read(questions)
	if err != nil {
		return err
	}
	var twoHops []dataset.Row
	var lessons []rollout.Demonstration
	teach := func(request, reply string) {
		messages := []lm.Message{{Role: "user", Content: request}, {Role: "assistant", Content: reply}}
		lessons = append(lessons, rollout.Demonstration{Messages: messages})
	}
	for _, q := range file.Questions {
		if len(q.Gold) != 2 {
			continue
		}
		twoHops = append(twoHops, q.Row())
		passages := q.Gold[0].Text + " " + q.Gold[1].Text
		for _, gold := range q.Gold {
			subject, object, _ := strings.Cut(strings.TrimSuffix(gold.Text, " ."), " is ")
			question := "what is " + subject + " ?"
			teach(passages, "Question: "+question+" \nAnswer: "+object)
			teach(passages+" "+question, "\nAnswer: "+object)
		}
	}
	if err := records.Write(twoHopsPath, twoHops); err != nil {
		return err
	}
	return records.Write(lessonsPath, lessons)
}

// makeWriter makes a model like the policy's start, which also has the two labels of a writer's reply.
func makeWriter(policy, dir string, seed int) error {
	if err := os.CopyFS(dir, os.DirFS(policy)); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, "model.safetensors")); err != nil {
		return err
	}
	size := 0
	err := editJSON(filepath.Join(dir, "tokenizer.json"), func(tokenizer map[string]any) {
		vocabulary := tokenizer["model"].(map[string]any)["vocab"].(map[string]any)
		for _, label := range []string{"Question:", "\nAnswer:"} {
			// An added token keeps its line break, where a word would lose it.
			tokenizer["added_tokens"] = append(tokenizer["added_tokens"].([]any), map[string]any{
				"id": len(vocabulary), "content": label,
				"special": false, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
			})
			vocabulary[label] = len(vocabulary)
		}
		size = len(vocabulary)
	})
	if err != nil {
		return err
	}
	if err := editJSON(filepath.Join(dir, "config.json"), func(config map[string]any) { config["vocab_size"] = size }); err != nil {
		return err
	}
	return model.Initialize(dir, lm.Seed(seed))
}

func editJSON(path string, edit func(map[string]any)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var object map[string]any
	if err := json.Unmarshal(text, &object); err != nil {
		return err
	}
	edit(object)
	if text, err = json.Marshal(object); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
