package reward

import (
	"slices"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// Holds reports whether a document is among the hits: by id, or by its normalised title and
// text, since an index built from another file has other ids.
func Holds(hits []search.Hit, document search.Document) bool {
	if slices.ContainsFunc(hits, func(hit search.Hit) bool { return hit.ID == document.ID }) {
		return true
	}
	title, text := Normalize(document.Title), Normalize(document.Text)
	return slices.ContainsFunc(hits, func(hit search.Hit) bool { return Normalize(hit.Title) == title && Normalize(hit.Text) == text })
}

// Recall is the share of the task's gold documents whose evidence was in a passage that the policy
// was shown, whole or shortened. It is 0 if there are none.
func Recall(a rollout.Attempt) float64 {
	return float64(len(goldShown(a))) / float64(max(len(a.Task.Gold), 1))
}

func goldShown(a rollout.Attempt) (places []int) {
	var shown []search.Hit
	for _, turn := range a.Last.Path() {
		shown = append(shown, turn.Uncut...)
	}
	for i, gold := range a.Task.Gold {
		if HoldsEvidence(shown, a.Task.Question, gold) {
			places = append(places, i)
		}
	}
	return places
}

// Record is the attempt's own, with the gold documents marked.
func Record(a rollout.Attempt) rollout.Record {
	r := a.Record()
	r.GoldShown = goldShown(a)
	for i, turn := range a.Turns() {
		first := 0 // among the turn's hits
		for _, call := range turn.Exchanges() {
			for j := range call.Hits {
				behind := call.Uncut // a page may span several passages
				if call.Tool == rollout.Search {
					behind = behind[j : j+1]
				}
				isBehind := func(place int) bool { return HoldsEvidence(behind, a.Task.Question, a.Task.Gold[place]) }
				if slices.ContainsFunc(r.GoldShown, isBehind) {
					r.Turns[i].GoldHits = append(r.Turns[i].GoldHits, first+j)
				}
			}
			first += len(call.Hits)
		}
	}
	return r
}
