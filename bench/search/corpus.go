package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

var (
	corpusFiles   = []string{"corpus/hipporag_2wikimultihopqa_corpus.json", "corpus/flashrag_sample_data.jsonl", "scifact/corpus.jsonl"}
	questionFiles = []string{
		"musique/migres_musique_200.jsonl", "musique/hipporag_musique_train_100.json", "hotpotqa/hotpot_minidev_distractor_v1.json",
		"hotpotqa/hipporag_hotpotqa_train_100.json", "2wiki/minidev.json", "bamboogle/r1searcher_bamboogle.jsonl",
		"singlehop/prunerag_popqa_500.json",
	}
)

func readReal(dir string) (passages []search.Document, questions []string, err error) {
	for _, name := range corpusFiles {
		for document, err := range search.ReadCorpus(search.CorpusOptions{}, filepath.Join(dir, name)) {
			if err != nil {
				return nil, nil, err
			}
			passages = append(passages, document)
		}
	}
	for _, name := range questionFiles {
		file, err := dataset.Read(filepath.Join(dir, name))
		if err != nil {
			return nil, nil, err
		}
		passages = append(passages, file.Paragraphs...)
		for _, q := range file.Questions {
			questions = append(questions, q.Text)
		}
	}
	return passages, questions, nil
}

// wordsLike draws words as often as the passages have them. A new word comes as often as they have one that
// occurs only once, which is Good and Turing's estimate, and is itself drawn by Zipf's law.
func wordsLike(passages []search.Document) func(count int) string {
	var words []string
	counts := map[string]int{}
	for _, p := range passages {
		for word := range strings.FieldsSeq(p.Text) {
			words = append(words, word)
			counts[word]++
		}
	}
	once := 0
	for _, count := range counts {
		if count == 1 {
			once++
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	tail := rand.NewZipf(random, 1.1, 10_000, 10_000_000)
	return func(count int) string {
		drawn := make([]string, count)
		for i := range drawn {
			drawn[i] = words[random.IntN(len(words))]
			if random.IntN(len(words)) < once {
				drawn[i] = "zq" + strconv.FormatUint(tail.Uint64(), 36)
			}
		}
		return strings.Join(drawn, " ")
	}
}

// writeCorpus spreads the real passages evenly, since pruning would gain from meeting them early.
func writeCorpus(path string, real []search.Document, size int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	draw := wordsLike(real)
	title, used := "", 0
	for i := 0; i < size && err == nil; i++ {
		if i%6 == 0 { // as many passages as an article of Wikipedia has
			title = draw(2)
		}
		d := search.Document{Title: title, Text: draw(100)}
		if used*size <= i*len(real) {
			d = real[used]
			used++
		}
		d.ID = strconv.Itoa(i)
		err = json.NewEncoder(out).Encode(d)
	}
	return errors.Join(err, out.Flush(), file.Close())
}
