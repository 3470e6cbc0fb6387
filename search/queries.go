package search

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/records"
)

// A Query is something to search for, with the id that its file gives it.
type Query struct {
	ID   string
	Text string
}

// ReadQueries reads BEIR queries, or the questions of a question file. A row
// with no id gets its position, from 0.
func ReadQueries(path string) ([]Query, error) { return ReadQueriesWith(path, nil) }

// ReadQueriesWith is ReadQueries that tells note of the layout that a table with no header was taken to have.
func ReadQueriesWith(path string, note func(text string)) ([]Query, error) {
	var queries []Query
	err := records.ReadWith(path, records.Options{Headerless: true, Note: note}, func(row queryRow, _ int) error {
		row.Question = cmp.Or(row.Question, row.Query)
		if row.Question == "" && row.Title != "" {
			return errors.New(`this is a corpus, not a query file: the row has a "title" and no "question"`)
		}
		text := string(cmp.Or(row.Question, row.Text))
		if strings.TrimSpace(text) == "" {
			return errors.New(`a query needs "question" or "text"`)
		}
		if err := Check(text, 1); err != nil {
			return err
		}
		id := cmp.Or(string(cmp.Or(row.ID, row.BEIRID, row.QueryID, row.Index)), strconv.Itoa(len(queries)))
		queries = append(queries, Query{ID: id, Text: text})
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(queries) == 0 {
		return nil, fmt.Errorf("%s:1: the file holds no queries", path)
	}
	return queries, nil
}

type queryRow struct {
	ID       records.Text `json:"id"`
	BEIRID   records.Text `json:"_id"`
	Index    records.Text `json:"idx"`
	QueryID  records.Text `json:"query_id"`
	Question records.Text `json:"question"`
	Query    records.Text `json:"query"`
	Text     records.Text `json:"text"`
	Title    records.Text `json:"title"`
}
