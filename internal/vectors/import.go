package vectors

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/faiss"
)

// CheckWidth refuses a FAISS file that is not whole, or whose vectors are not as wide as an encoder's.
func CheckWidth(parts []string, encoder string, width int) error {
	flat, err := faiss.Open(parts...)
	if err != nil {
		return err
	}
	defer flat.Close()
	if flat.Width != width {
		return fmt.Errorf("%s has vectors of %d numbers, and those of %s have %d: name the encoder that made them",
			flat, flat.Width, encoder, width)
	}
	return nil
}

// Import takes the vectors of a FAISS file, if they are those of the corpus. Its parts are linked to, and not copied.
func (d *Draft) Import(ctx context.Context, from Source, parts []string) error {
	if _, err := d.readReceipt(); err != nil { // since publishing removes any unfinished build
		return err
	}
	if err := CheckWidth(parts, d.Encoder, d.Width); err != nil {
		return err
	}
	flat, err := faiss.Open(parts...)
	if err != nil {
		return err
	}
	defer flat.Close()
	if flat.Rows != d.Rows {
		return fmt.Errorf("%s has %d vectors, and the corpus has %d passages", flat, flat.Rows, d.Rows)
	}
	if err := d.compare(ctx, from, flat); err != nil {
		return err
	}
	return d.link(parts)
}

// compare encodes a few passages. That catches a wrong model, prefix, pooling or order.
func (d *Draft) compare(ctx context.Context, from Source, flat *faiss.Flat) error {
	// With E5, a wrong prefix or layout leaves a usual cosine of 0.998, and bfloat16 one of 0.9999.
	const samples, leastCosine, usualCosine = 16, 0.99, 0.999
	rows := Spread(d.Rows, samples)
	ours, _, err := d.encodeRows(ctx, from, rows)
	if err != nil {
		return err
	}
	theirs := make([]float32, d.Width)
	belowUsual := 0
	for i, row := range rows {
		if err := flat.Read(row, theirs); err != nil {
			return err
		}
		cosine := dot(ours[i], theirs) / math.Sqrt(dot(theirs, theirs))
		if cosine < usualCosine {
			belowUsual++
		}
		if !(cosine > leastCosine) || 2*belowUsual > len(rows) {
			return fmt.Errorf("vector %d of %s is not that of passage %[1]d: its cosine with what %[3]s gives is %.4[4]f. "+
				"The passages must be in the same order, and the encoder, retriever.layout (%[5]s), retriever.passage_prefix (%[6]q), "+
				"retriever.pooling (%[7]s) and retriever.max_tokens (%[8]d) must be those that made it",
				row+1, flat, d.Encoder, cosine, d.Layout, d.PassagePrefix, d.Pooling, d.MaxTokens)
		}
	}
	return nil
}

func (d *Draft) link(parts []string) error {
	d.Dir = filepath.Join(d.work, "imported")
	if err := os.RemoveAll(d.Dir); err != nil {
		return err
	}
	if err := os.Mkdir(d.Dir, 0o755); err != nil {
		return err
	}
	for i, part := range parts {
		target, err := filepath.Abs(part)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("flat.faiss.%d", i+1)
		if err := os.Symlink(target, filepath.Join(d.Dir, name)); err != nil {
			return err
		}
		d.Parts = append(d.Parts, name)
	}
	return nil
}
