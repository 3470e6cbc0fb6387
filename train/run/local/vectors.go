package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
)

// AddedVectors reports on the vectors of an index.
type AddedVectors struct {
	Documents int    `json:"documents"`
	Encoder   string `json:"encoder"`
	Width     int    `json:"width"`
	IsCoded   bool   `json:"coded"`
	// Recall is the share of the exact top 3 that the codes find, where new codes have been made.
	Recall *float64 `json:"recall,omitempty"`
}

// AddVectors gives the index in dir the vectors of retriever.encoder: those in the parts of a FAISS file, or else its own.
// It goes on from any work that was interrupted. Once the encoder and the file have passed their checks it calls build,
// unless that is nil, so that the index need not exist before.
func (m *Machine) AddVectors(ctx context.Context, s recipe.Settings, dir string, parts []string, build func() error) (AddedVectors, error) {
	defer m.Scope()()
	found, err := m.findEncoder(ctx, s.Retriever.Encoder, false)
	if err != nil {
		return AddedVectors{}, err
	}
	found.encoding = asSet(found.encoding, s.Retriever)
	if len(parts) > 0 {
		if err := vectors.CheckWidth(parts, found.Name, found.Width()); err != nil {
			return AddedVectors{}, err
		}
	}
	encoder, err := m.loadEncoder(ctx, s, found)
	if err != nil {
		return AddedVectors{}, err
	}
	if build != nil {
		if err := build(); err != nil {
			return AddedVectors{}, err
		}
	}
	index, err := bm25.Open(dir, bm25.Defaults())
	if err != nil {
		return AddedVectors{}, err
	}
	defer index.Close()
	a := adding{m, s, dir, index, encoder}
	return a.add(ctx, vectors.Manifest{
		Encoding: found.encoding, Corpus: fingerprintWithQuotes(index), Rows: index.Len(), Width: found.Width(),
		IsCoded: isCoded(s.Retriever, index.Len(), found.Width()),
	}, parts)
}

func isCoded(r recipe.Retriever, rows, width int) bool {
	return r.Scan == "codes" || r.Scan != "exact" && vectors.NeedCodes(rows, width)
}

type adding struct {
	*Machine
	settings recipe.Settings
	dir      string
	index    *bm25.Index
	encoder  *model.Encoder
}

func (a adding) add(ctx context.Context, wanted vectors.Manifest, parts []string) (added AddedVectors, err error) {
	added = AddedVectors{Documents: wanted.Rows, Encoder: wanted.Encoder, Width: wanted.Width, IsCoded: wanted.IsCoded}
	if stored, err := vectors.ReadManifest(vectors.In(a.dir)); !errors.Is(err, vectors.ErrNone) {
		if err != nil {
			return added, err
		}
		return added, a.checkPresent(stored, wanted, parts)
	}
	draft, err := vectors.NewDraft(a.dir, wanted)
	if err != nil {
		return added, err
	}
	defer draft.Close()
	a.note("Encoder: %s, with %s", wanted.Encoder, strings.Join(settingsOf(wanted.Encoding), ", "))
	if err := a.fill(ctx, draft, parts); err != nil {
		return added, fmt.Errorf("%w. %s still has no vectors, and can be searched by BM25", err, a.dir)
	}
	if wanted.IsCoded {
		if added.Recall, err = a.measureRecall(ctx, draft); err != nil {
			return added, err
		}
	}
	return added, draft.Publish()
}

// checkPresent lets a command that has finished be run again.
func (a adding) checkPresent(stored, wanted vectors.Manifest, parts []string) error {
	folder := vectors.In(a.dir)
	store, err := vectors.Open(folder)
	if err != nil {
		return err
	}
	defer store.Close()
	var how string
	switch {
	case stored.Corpus != wanted.Corpus:
		how = "of another corpus"
	case stored.Anywhere() != wanted.Anywhere():
		how = madeBy(stored.Encoding)
	case stored.IsCoded && !wanted.IsCoded:
		how = "made with retriever.scan=codes"
	case stored.IsCoded != wanted.IsCoded:
		how = "made with retriever.scan=exact"
	case len(parts) > 0 && !store.IsReadFrom(parts):
		how = "which are not read from " + strings.Join(parts, " and ")
	default:
		a.note("%s already has these vectors.", a.dir)
		return nil
	}
	return usage.Errorf("%s already has other vectors, %s: to replace them, first remove %s", a.dir, how, folder)
}

func madeBy(e vectors.Encoding) string {
	return fmt.Sprintf("made by %s with %s", e.Encoder, strings.Join(settingsOf(e), ", "))
}

func (a adding) fill(ctx context.Context, draft *vectors.Draft, parts []string) (err error) {
	source := vectors.Source{Encode: a.encoder.Encode, Passage: func(row int) (passage.Passage, error) {
		d, err := a.index.Document(row)
		return passage.Passage(d), err
	}}
	if len(parts) > 0 {
		err = draft.Import(ctx, source, parts)
	} else {
		err = a.encode(ctx, draft, source)
	}
	if other, isOther := errors.AsType[*vectors.OtherWork](err); isOther {
		return usage.Errorf("an unfinished build has %d vectors, %s: go on with those settings, or give it up by removing %s",
			other.Rows, madeBy(other.Encoding), other.Dir)
	}
	if err != nil {
		return err
	}
	return draft.Seal(ctx, a.options.Progress)
}

func (a adding) encode(ctx context.Context, draft *vectors.Draft, source vectors.Source) error {
	chunk := 128 // which takes seconds, on either device
	if a.IsGPU() {
		chunk = 16384
	}
	encoded, err := draft.Encode(ctx, source, chunk, a.options.Progress)
	if encoded.Resumed > 0 {
		a.note("An earlier build had encoded %d of the passages.", encoded.Resumed)
	}
	if encoded.Cut > 0 {
		a.note("%d of the %d passages are longer than %d tokens, so their vectors are of their beginnings.",
			encoded.Cut, draft.Rows, draft.MaxTokens)
	}
	return err
}

// measureRecall has none of the user's queries, so it asks for the opening words of some passages.
// Each would find its own passage too easily, and so that is left out.
func (a adding) measureRecall(ctx context.Context, draft *vectors.Draft) (*float64, error) {
	const samples, words, top = 256, 12, 3
	rows := vectors.Spread(draft.Rows, samples)
	texts := make([]string, len(rows))
	for i, row := range rows {
		d, err := a.index.Document(row)
		if err != nil {
			return nil, err
		}
		texts[i] = draft.Query(strings.Join(firstOf(strings.Fields(d.Text), words), " "))
	}
	queries, _, err := a.encoder.Encode(ctx, texts)
	if err != nil {
		return nil, err
	}
	a.note("Comparing the codes with an exact scan, for %d queries", len(queries))
	table, err := a.loadVectors(ctx, a.settings, draft.Dir)
	if err != nil {
		return nil, err
	}
	found, foundErr := table.Nearest(ctx, queries, top+1)
	exact, exactErr := table.ExactlyNearest(ctx, queries, top+1)
	if err := errors.Join(foundErr, exactErr); err != nil {
		return nil, err
	}
	var wanted, missed int
	for i, own := range rows {
		others := slices.DeleteFunc(exact[i], func(n model.Neighbour) bool { return n.Row == own })
		for _, neighbour := range firstOf(others, top) {
			wanted++
			if !slices.Contains(found[i], neighbour) {
				missed++
			}
		}
	}
	return new(1 - float64(missed)/float64(max(wanted, 1))), nil
}
