package world

import (
	"fmt"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// The words that a proposer and a simulator need, beyond the world's own.
var (
	ProposerWords  = []string{"propose", ";", "<chain>", "</chain>", "<question>", "</question>"}
	SimulatorWords = []string{"useful", "noisy", "Doc", "1:"}
)

// SeenPassages returns the half of the corpus that training may show.
func (w *World) SeenPassages() (passages []search.Document) {
	for _, e := range w.seen {
		passages = append(passages, e.facts[0].passage, e.facts[1].passage)
	}
	return passages
}

// Proposals returns the episodes of a teacher that writes tasks. It looks up the seed's fact
// and, on the toss of a coin, one beyond it, and asks for where it ended.
func (w *World) Proposals(count int) []rollout.Demonstration {
	random := w.random("proposer")
	list := make([]rollout.Demonstration, count)
	for i := range list {
		subject := w.seen[random.IntN(len(w.seen))]
		chain := []fact{subject.facts[random.IntN(2)]}
		if random.IntN(2) == 0 {
			chain = append(chain, chain[0].object.facts[random.IntN(2)])
		}
		d := rollout.Demonstration{Question: "propose " + chain[0].passage.Text}
		at, links := subject, subject.name
		for _, f := range chain {
			action := fmt.Sprintf("<search> %s %s </search>", f.relation, at.name)
			d.Turns = append(d.Turns, rollout.Move{Action: action, Hits: []search.Hit{{Document: f.passage}}})
			at = f.object
			links += " ; " + f.object.name
		}
		const proposal = "<chain> %s </chain> <question> %s </question> <answer> %s </answer>"
		d.Turns = append(d.Turns, rollout.Move{Action: fmt.Sprintf(proposal, links, ask(subject, chain...).Text, at.name)})
		list[i] = d
	}
	return list
}
