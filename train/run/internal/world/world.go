// Package world makes up the demo's world: people, cities and companies, a passage for each
// fact about them, and questions that take one or two searches.
package world

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

const (
	entitiesAKind = 200
	heldOutAKind  = 40
	wordsAHalf    = 18 // that can be one half of a kind's names
)

type kind int

const (
	person kind = iota
	city
	company
	kinds
)

// A relation leads to another kind, and kinds share no words. So a query of a name and a
// relation matches one passage best, though BM25 ignores the order of words.
type relation struct {
	name string
	to   kind
}

var relations = [kinds][2]relation{
	person:  {{"birthplace", city}, {"employer", company}},
	city:    {{"mayor", person}, {"sponsor", company}},
	company: {{"founder", person}, {"home", city}},
}

type entity struct {
	name  string
	facts [2]fact
}

type fact struct {
	subject  *entity
	relation string
	object   *entity
	passage  search.Document
}

// A World has two halves with no fact between them. Training shows only one, so the
// questions about the other can be answered only by searching.
type World struct {
	Passages      []search.Document
	seen, heldOut []*entity
	seed          lm.Seed
}

// New makes the world that a seed stands for.
func New(seed lm.Seed) *World {
	w := &World{seed: seed}
	random := w.random("facts")
	var all [kinds][]*entity
	for k := range kinds {
		for _, pair := range random.Perm(wordsAHalf * wordsAHalf)[:entitiesAKind] {
			all[k] = append(all[k], &entity{name: nameWord(k, 0, pair/wordsAHalf) + " " + nameWord(k, 1, pair%wordsAHalf)})
		}
	}
	for k := range kinds {
		w.heldOut = append(w.heldOut, all[k][:heldOutAKind]...)
		w.seen = append(w.seen, all[k][heldOutAKind:]...)
		for i, subject := range all[k] {
			for j, r := range relations[k] {
				objects := all[r.to][heldOutAKind:]
				if i < heldOutAKind {
					objects = all[r.to][:heldOutAKind]
				}
				object := objects[random.IntN(len(objects))]
				text := fmt.Sprintf("the %s of %s is %s .", r.name, subject.name, object.name)
				passage := search.Document{ID: strconv.Itoa(len(w.Passages)), Text: text}
				subject.facts[j] = fact{subject, r.name, object, passage}
				w.Passages = append(w.Passages, passage)
			}
		}
	}
	return w
}

func (w *World) random(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(w.seed.Derive("world", purpose)), 0))
}

// nameWord returns a word of two syllables, whose end tells its kind and half.
func nameWord(k kind, half, number int) string {
	endings := [kinds][2]string{person: {"la", "ro"}, city: {"mo", "vi"}, company: {"tu", "ko"}}
	return string("BDKMNZ"[number/3]) + string("aiu"[number%3]) + endings[k][half]
}
