package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/dataset"
)

func readQuestions(paths []string) (files []*dataset.File, err error) {
	for _, path := range paths {
		file, err := dataset.Read(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// A corpus is an open index and what to call it. Results name it, since a small one flatters a score.
type corpus struct {
	*bm25.Index
	name string
}

// openCorpus opens the index in dir or, if dir is empty, indexes the paragraphs inside the files.
func (s *session) openCorpus(dir string, files []*dataset.File) (corpus, error) {
	name := dir
	if dir == "" {
		var paths []string
		for _, file := range files {
			paths = append(paths, file.Path)
		}
		name = "the paragraphs in " + strings.Join(paths, " and ")
		paragraphs := dataset.Paragraphs(files...)
		if len(paragraphs) == 0 {
			return corpus{}, fmt.Errorf("there are no paragraphs to search in %s: give --index", strings.Join(paths, " or "))
		}
		scratch, err := os.MkdirTemp("", "forage-index-")
		if err != nil {
			return corpus{}, err
		}
		s.atEnd(func() { _ = os.RemoveAll(scratch) })
		dir = filepath.Join(scratch, "index")
		_, err = bm25.Build(s.ctx, dir, func(yield func(search.Document, error) bool) {
			for i := 0; i < len(paragraphs) && yield(paragraphs[i], nil); i++ {
			}
		})
		if err != nil {
			return corpus{}, err
		}
	}
	index, err := bm25.Open(dir)
	if err != nil {
		return corpus{}, err
	}
	s.atEnd(func() { _ = index.Close() })
	return corpus{index, name}, nil
}

func (c corpus) String() string { return fmt.Sprintf("%s (%d passages)", c.name, c.Len()) }
