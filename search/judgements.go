package search

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/records"
)

// Relevance holds a query's relevant documents: the grade of each, by its id.
type Relevance map[string]float64

// ReadJudgements reads qrels in BEIR's or TREC's layout, by query id. Grades of 0 or less are left out.
func ReadJudgements(path string) (map[string]Relevance, error) {
	all := judgements{}
	err := records.Read(path, func(row judgementRow, _ int) error {
		query := cmp.Or(row.Query, row.DashedQuery)
		document := cmp.Or(row.Document, row.DashedDocument, row.Doc)
		score := cmp.Or(row.Score, row.Relevance)
		return all.add(string(query), string(document), string(score))
	})
	if errors.Is(err, records.ErrUnknownFormat) {
		err = all.readBare(path)
	}
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s:1: the file has no judgement with a score above 0", path)
	}
	return all, err
}

// judgements are by query id.
type judgements map[string]Relevance

func (all judgements) add(query, document, score string) error {
	grade, err := strconv.ParseFloat(score, 64)
	earlier, isRepeated := all[query][document]
	switch {
	case query == "" || document == "" || err != nil || math.IsNaN(grade) || math.IsInf(grade, 0):
		return errors.New("a judgement needs a query-id, a corpus-id, and a score that is a number")
	case isRepeated && earlier != grade:
		return fmt.Errorf("document %s already has the score %v for query %s", document, earlier, query)
	case grade > 0 && all[query] == nil:
		all[query] = Relevance{document: grade}
	case grade > 0:
		all[query][document] = grade
	}
	return nil
}

type judgementRow struct {
	Query          records.Text `json:"query_id"`
	DashedQuery    records.Text `json:"query-id"`
	Document       records.Text `json:"corpus_id"`
	DashedDocument records.Text `json:"corpus-id"`
	Doc            records.Text `json:"doc_id"`
	Score          records.Text `json:"score"`
	Relevance      records.Text `json:"relevance"`
}

// readBare reads lines with no header. TREC's have an unused second column.
func (all judgements) readBare(path string) error {
	text, err := records.ReadText(path, nil)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(text, "\n") {
		switch fields := strings.Fields(line); len(fields) {
		case 0:
			continue
		case 3, 4:
			err = all.add(fields[0], fields[len(fields)-2], fields[len(fields)-1])
		default:
			err = errors.New(`expected "query 0 document score", or a header of query-id, corpus-id and score`)
		}
		if err != nil {
			return &records.Error{Path: path, Line: i + 1, Err: err}
		}
	}
	return nil
}

// Measure returns nDCG, with the grade as the gain as in trec_eval, and recall, for the hits of a search for top documents.
func (r Relevance) Measure(hits []Hit, top int) (ndcg, recall float64) {
	best := slices.Sorted(maps.Values(r))
	slices.Reverse(best)
	var gained, ideal, found float64
	for rank, grade := range best[:min(top, len(best))] {
		ideal += grade / math.Log2(float64(rank+2))
	}
	for rank, hit := range hits {
		if grade := r[hit.ID]; grade > 0 {
			gained += grade / math.Log2(float64(rank+2))
			found++
		}
	}
	return gained / ideal, found / float64(len(r))
}
