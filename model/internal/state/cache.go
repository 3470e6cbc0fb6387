// Package state keeps the books of the sampler's cache: which page holds which tokens, and who holds each page.
// It has no tensors. It tells its caller what to copy and what to compute.
//
// The pages form a tree for each set of weights, in which a page's parent holds the tokens before its own. These rules hold:
//
//   - A sequence holds every page on its path, so no page is held by more sequences than its parent.
//   - Only full pages are shared, and a full page is never written. A fork copies the one page in which it parts from its source.
//   - A page that nobody holds stays in the tree as an idle prefix, until its room is needed.
package state

import (
	"container/list"
	"slices"

	"github.com/forage/forage/model/lm"
)

type page struct {
	number   int32
	tokens   []int32 // whose state it holds, once the pending work is done
	computed int     // how many of those it holds already
	isCopied bool    // by the pending work's late copies, so that it cannot be the source of one

	parent   *page
	children []*page
	holders  int
	idle     *list.Element // its place among the idle pages

	snapshots []*snapshot
}

// A Cache is a fixed number of pages.
type Cache struct {
	pageSize int
	roots    [2]page // by lm.Weights
	free     []*page
	// idle has the page that was released or renewed longest ago first. That is a leaf,
	// since a page always joins the list after its children.
	idle  list.List
	slots slots

	work    Work
	written []*page // by that work
}

// NewCache returns a cache that holds nothing.
func NewCache(pages, pageSize int) *Cache {
	c := &Cache{pageSize: pageSize}
	for number := pages - 1; number >= 0; number-- {
		c.free = append(c.free, &page{number: int32(number)})
	}
	return c
}

// Available counts the pages that no sequence holds.
func (c *Cache) Available() int { return len(c.free) + c.idle.Len() }

func (c *Cache) pagesFor(tokens int) int { return (tokens + c.pageSize - 1) / c.pageSize }

// allocate returns an empty page, and drops an idle prefix if none is free.
func (c *Cache) allocate(parent *page) *page {
	if len(c.free) == 0 {
		oldest := c.idle.Remove(c.idle.Front()).(*page)
		c.discard(oldest)
	}
	p := c.free[len(c.free)-1]
	c.free = c.free[:len(c.free)-1]
	p.parent, p.holders = parent, 1
	parent.children = append(parent.children, p)
	return p
}

// discard frees a leaf.
func (c *Cache) discard(p *page) {
	p.parent.children = slices.DeleteFunc(p.parent.children, func(child *page) bool { return child == p })
	for len(p.snapshots) > 0 {
		c.slots.drop(p.snapshots[0])
	}
	*p = page{number: p.number, tokens: p.tokens[:0]}
	c.free = append(c.free, p)
}

func (c *Cache) hold(p *page) {
	if p.holders == 0 {
		c.idle.Remove(p.idle)
	}
	p.holders++
}

func (c *Cache) release(p *page) {
	p.holders--
	if p.holders == 0 {
		p.idle = c.idle.PushBack(p)
	}
}

// Work is what must be done on the device, in the order of its fields, before the sequences that were opened can be decoded.
// The copies of one list may be made together, provided that all are read before any is written.
type Work struct {
	EarlyCopies, EarlySlotCopies []Copy
	Fills                        []Fill // in order, since one may continue another
	LateCopies, LateSlotCopies   []Copy // of what the fills write
}

// A Copy duplicates a whole page, or a slot.
type Copy struct{ From, To int32 }

// A Fill is the part of a sequence that must be prefilled.
type Fill struct {
	Under  lm.Weights
	Table  []int32
	Slot   int32
	Start  int
	Tokens []int32
}

// TakeWork returns the pending work, which from now on counts as done.
func (c *Cache) TakeWork() Work {
	c.snapshotFills()
	work := c.work
	for _, p := range c.written {
		p.computed, p.isCopied = len(p.tokens), false
	}
	c.work, c.written = Work{}, nil
	return work
}
