package local

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/recipe"
)

// Score reads a file of {"text"} lines, and calls report with each text's tokens and the log-probability of all but the first.
func (m *Machine) Score(ctx context.Context, s recipe.Settings, path string, report func(tokens []int32, logProbs []float32) error) error {
	defer m.Scope()()
	checkpoint, err := m.findCheckpoint(ctx, policyOf(s), model.Finder.Find)
	if err != nil {
		return err
	}
	if err := s.FitContext(m.IsGPU(), checkpoint.MaxContext()); err != nil {
		return usage.Mark(err)
	}
	texts, err := readTexts(path, checkpoint.Tokenizer, s.Episode.Context)
	if err != nil {
		return err
	}
	longest := 2 // short texts then get small programs
	for _, text := range texts {
		longest = max(longest, len(text.Tokens))
	}
	on, err := m.openDevices(ctx, s.Deterministic)
	if err != nil {
		return err
	}
	scorer, err := m.loadUntrained(on, checkpoint, tenantOf(checkpoint.Architecture, s, longest, 0))
	if err != nil {
		return err
	}
	done, end := m.options.Progress("Scoring texts", len(texts))
	defer end()
	for batch := range slices.Chunk(texts, 256) {
		logProbs, err := scorer.Score(ctx, batch, lm.Policy, 1)
		if err != nil {
			return err
		}
		for i, text := range batch {
			if err := report(text.Tokens, logProbs[i]); err != nil {
				return err
			}
			done()
		}
	}
	return nil
}

func readTexts(path string, tokenizer *tokenize.Tokenizer, context int) (texts []lm.Sequence, err error) {
	err = records.Read(path, func(row struct{ Text *string }, _ int) error {
		if row.Text == nil {
			return errors.New(`the row has no "text"`)
		}
		tokens, err := tokenizer.EncodeDocument(*row.Text)
		if err != nil {
			return err
		}
		if len(tokens) > context {
			return fmt.Errorf("the text has %d tokens, more than the context of %d: raise episode.context", len(tokens), context)
		}
		var targets []lm.Target
		for position := 1; position < len(tokens); position++ {
			targets = append(targets, lm.Target{Position: position})
		}
		texts = append(texts, lm.Sequence{Tokens: tokens, Targets: targets})
		return nil
	})
	if err == nil && len(texts) == 0 {
		err = fmt.Errorf("%s holds no texts", path)
	}
	return texts, err
}
