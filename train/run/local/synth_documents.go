package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/search"
)

// fromDocuments makes questions of the passages of an index.
func (p pipeline) fromDocuments(ctx context.Context) (Synthesized, error) {
	corpus := p.corpora[0]
	library, isLibrary := corpus.Searcher.(search.Library)
	if !isLibrary {
		return Synthesized{}, usage.Errorf("questions can be made only from an index on this machine, and not from %s", corpus.Name)
	}
	w, err := p.documentWriter(ctx)
	if err != nil {
		return Synthesized{}, err
	}
	y, err := p.askingOf(w).FromDocuments(ctx, library)
	switch droppedFile := beside(p.out, ".dropped.jsonl"); {
	case err != nil && ctx.Err() == nil && len(y.Dropped) > 0:
		p.machine.note("What was dropped is in %s.", droppedFile)
		return Synthesized{}, errors.Join(err, records.Write(droppedFile, y.Dropped))
	case err != nil:
		return Synthesized{}, err
	case len(y.Kept)+len(y.Dropped) == 0 && p.settings.Synth.Documents.TwoHopShare == 1:
		return Synthesized{}, fmt.Errorf("no two passages of %s could be joined by a name: lower synth.documents.two_hop_share", corpus)
	case len(y.Kept)+len(y.Dropped) == 0 && w.client == nil:
		return Synthesized{}, fmt.Errorf("the rules made no question from %s: they need whole sentences in English, "+
			"so name a model to write the questions, as chat.model", corpus)
	}
	return store(p, w, y)
}

func (p pipeline) documentWriter(ctx context.Context) (writer, error) {
	if p.settings.Synth.Documents.ByRules || p.settings.Model == "" && p.settings.Chat.Model == "" {
		p.machine.note("The questions are made by rules, which read only English.")
		return writer{}, nil
	}
	second, err := p.machine.findWriter(ctx, p.settings)
	if err != nil {
		return writer{}, err
	}
	return p.openWriter(ctx, second)
}
