package bm25

import (
	"context"
	"fmt"

	"github.com/forage/forage/search"
)

var _ search.Library = (*Index)(nil)

// Document implements [search.Library].
func (x *Index) Document(position int) (search.Document, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	switch {
	case x.dictionary == nil:
		return search.Document{}, errClosed
	case position < 0 || position >= x.Len():
		return search.Document{}, fmt.Errorf("position %d is out of range: the index has %d documents", position, x.Len())
	}
	return x.store.document(position)
}

// Titled implements [search.Library].
func (x *Index) Titled(ctx context.Context, title string) (passages []search.Document, err error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.dictionary == nil {
		return nil, errClosed
	}
	l, err := x.list(titleKey(title))
	if err != nil {
		return nil, err
	}
	for _, position := range l.positions() {
		passage, err := x.store.document(int(position))
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if passage.Title == title {
			passages = append(passages, passage)
		}
	}
	return passages, nil
}
