package bm25

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/forage/forage/search"
)

var (
	_ search.Library = (*Index)(nil)

	errClosed = errors.New("the index is closed")
	titleSeed = maphash.MakeSeed()
)

// A titled is a document's place, under the hash of its title.
type titled struct{ hash, position uint32 }

func hashOf(title string) uint32 { return uint32(maphash.String(titleSeed, title)) }

// Document implements [search.Library].
func (x *Index) Document(position int) (search.Document, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	switch {
	case x.segment == nil:
		return search.Document{}, errClosed
	case position < 0 || position >= x.Len():
		return search.Document{}, fmt.Errorf("an index of %d documents has none at %d", x.Len(), position)
	}
	return x.document(uint64(position))
}

// Titled implements [search.Library]. The first call reads every title, and keeps 8 bytes of each.
func (x *Index) Titled(ctx context.Context, title string) (passages []search.Document, err error) {
	titles, err := x.listTitles(ctx)
	hash := hashOf(title)
	i, _ := slices.BinarySearchFunc(titles, hash, func(t titled, hash uint32) int { return cmp.Compare(t.hash, hash) })
	for ; err == nil && i < len(titles) && titles[i].hash == hash; i++ {
		var passage search.Document
		if passage, err = x.Document(int(titles[i].position)); passage.Title == title {
			passages = append(passages, passage)
		}
	}
	return passages, err
}

func (x *Index) listTitles(ctx context.Context) ([]titled, error) {
	x.listing.Lock()
	defer x.listing.Unlock()
	if x.titles != nil {
		return x.titles, nil
	}
	titles := []titled{}
	for position := range x.Len() {
		passage, err := x.Document(position)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if passage.Title != "" {
			titles = append(titles, titled{hashOf(passage.Title), uint32(position)})
		}
	}
	slices.SortFunc(titles, func(a, b titled) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.position, b.position)) })
	x.titles = titles
	return titles, nil
}
