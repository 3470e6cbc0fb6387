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

// SeenPassages returns the part of the corpus that training may show. They are shuffled, since a search
// for a bare name finds the first passage that has it.
func (w *World) SeenPassages() (passages []search.Document) {
	for _, e := range w.seen {
		passages = append(passages, e.facts[0].passage, e.facts[1].passage)
	}
	w.random("seen").Shuffle(len(passages), func(i, j int) { passages[i], passages[j] = passages[j], passages[i] })
	return passages
}

// Proposals returns the episodes of a teacher that writes tasks. It searches for the seed's subject. If it finds a fact that leads
// to that subject, it asks for the whole chain. It may first list the chain's names.
//
// So the corpus decides which questions a seed allows. A teacher that chose the next relation itself could always go deeper. Its pupil
// then soon asks only a few kinds of question, all of two hops, and never learns to answer the others.
//
// It never searches for the seed's object. The second fact of such a chain is by its making the one that a bare name finds,
// so the solver can learn to search for bare names, and the tasks on which those fail are then never trained on.
func (w *World) Proposals(count int, listsChain bool) []rollout.Demonstration {
	naming := map[*entity][]fact{}
	for _, e := range w.seen {
		for _, f := range e.facts {
			naming[e] = append(naming[e], f)
			naming[f.object] = append(naming[f.object], f)
		}
	}
	random := w.random("proposer")
	list := make([]rollout.Demonstration, count)
	for i := range list {
		seed := w.seen[random.IntN(len(w.seen))].facts[random.IntN(2)]
		found := naming[seed.subject][random.IntN(len(naming[seed.subject]))]
		chain := []fact{seed}
		if found.object == seed.subject {
			chain = []fact{found, seed}
		}
		list[i] = rollout.Demonstration{Question: "propose " + seed.passage.Text, Turns: []rollout.Move{
			{Action: "<search> " + seed.subject.name + " </search>", Hits: []search.Hit{{Document: found.passage}}},
			{Action: propose(chain, listsChain)},
		}}
	}
	return list
}

func propose(chain []fact, listsChain bool) string {
	subject := chain[0].subject
	q := ask(subject, chain...)
	proposal := fmt.Sprintf("<question> %s </question> <answer> %s </answer>", q.Text, q.Answer)
	if !listsChain {
		return proposal
	}
	links := subject.name
	for _, f := range chain {
		links += " ; " + f.object.name
	}
	return "<chain> " + links + " </chain> " + proposal
}
