package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
)

// writerSettings fit S3-R1's pipeline to a writer that knows only the world's words.
var writerSettings = []string{
	`episode.passage="{text} "`, `synth.questions.prompt="{passages}"`, `synth.questions.reader_prompt="{passages} {question}"`,
	"synth.questions.top=2", "synth.reply_tokens=16", "chat.corrections=0", "chat.max_failure_rate=1", "chat.context=64",
	"synth.questions.max_similarity=1", // since all of the world's questions share most of their words
}

// writerSteps are few, so that the writer makes mistakes of its own for the checks to find.
const writerSteps = "steps=300"

// chosenQuestions is the same in each arm, since the share of one-hop questions in training would otherwise decide the score.
const chosenQuestions = 150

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
	world, err := dataset.Read(at("train.jsonl"))
	if err != nil {
		return err
	}
	twoHops := slices.DeleteFunc(slices.Clone(world.Questions), func(q dataset.Question) bool { return len(q.Gold) != 2 })
	if err := writeQuestions(at("two-hop.jsonl"), twoHops); err != nil {
		return err
	}
	if err := records.Write(at("lessons.jsonl"), lessons(twoHops)); err != nil {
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
	if err := choose(at("written.jsonl"), at("chosen.jsonl"), world.Questions); err != nil {
		return err
	}
	train := []string{"train", "--config", at("config.yaml"), "--data", at("two-hop.jsonl"), "--data", at("chosen.jsonl")}
	return call(append(train, "--out", at("run")), settings...)
}

// choose takes the first of the written questions, and says how many of those the world bears out.
func choose(writtenPath, chosenPath string, world []dataset.Question) error {
	written, err := dataset.Read(writtenPath)
	if err != nil {
		return err
	}
	if len(written.Questions) < chosenQuestions {
		return fmt.Errorf("%s has %d questions, and each arm takes %d", writtenPath, len(written.Questions), chosenQuestions)
	}
	chosen, right := written.Questions[:chosenQuestions], 0
	for _, q := range chosen {
		agrees := func(truth dataset.Question) bool { return truth.Text == q.Text && truth.Answers[0] == q.Answers[0] }
		if slices.ContainsFunc(world, agrees) {
			right++
		}
	}
	log.Printf("%d of the %d written questions have the right answer", right, len(chosen))
	return writeQuestions(chosenPath, chosen)
}

func writeQuestions(path string, questions []dataset.Question) error {
	var rows []dataset.Row
	for _, q := range questions {
		rows = append(rows, q.Row())
	}
	return records.Write(path, rows)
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
