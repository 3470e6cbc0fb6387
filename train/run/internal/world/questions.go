package world

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// A Question is a row in MuSiQue's format, with only its gold paragraphs.
type Question struct {
	ID         string      `json:"id"`
	Text       string      `json:"question"`
	Answer     string      `json:"answer"`
	Paragraphs []paragraph `json:"paragraphs"`
	Hops       []hop       `json:"question_decomposition"`

	subject *entity
	chain   []fact
}

type paragraph struct {
	Index      int    `json:"idx"`
	Title      string `json:"title"`
	Text       string `json:"paragraph_text"`
	Supporting bool   `json:"is_supporting"`
}

type hop struct {
	Question  string `json:"question"`
	Answer    string `json:"answer"`
	Paragraph int    `json:"paragraph_support_idx"`
}

// Training returns the questions about the part of the world that training shows.
func (w *World) Training() []Question { return questions("train", w.seen, w.random("training")) }

// HeldOut returns the questions about the rest.
func (w *World) HeldOut() []Question { return questions("test", w.heldOut, w.random("held out")) }

// questions asks of every fact, and of one fact beyond it.
func questions(split string, subjects []*entity, random *rand.Rand) (list []Question) {
	for _, subject := range subjects {
		for _, first := range subject.facts {
			list = append(list, ask(subject, first), ask(subject, first, first.object.facts[random.IntN(2)]))
		}
	}
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	for i := range list {
		list[i].ID = split + "-" + strconv.Itoa(i)
	}
	return list
}

func ask(subject *entity, chain ...fact) Question {
	q, phrase, about := Question{subject: subject, chain: chain}, subject.name, subject.name
	for i, f := range chain {
		q.Paragraphs = append(q.Paragraphs, paragraph{Index: i, Text: f.passage.Text, Supporting: true})
		q.Hops = append(q.Hops, hop{about + " >> " + f.relation, f.object.name, i})
		phrase = "the " + f.relation + " of " + phrase
		about = "#" + strconv.Itoa(i+1)
		q.Answer = f.object.name
	}
	q.Text = "what is " + phrase + " ?"
	return q
}

var fillers = []string{"hmm", "well", "so", "now"}

// Demonstrations returns the episodes of a sloppy teacher. It mutters a word of the question,
// then ignores it: from the question's name it follows one or two relations at random, and
// answers with the last name that it read. That teaches the format and copying, but not what
// to ask. Without the muttering the model learns to take one relation for another, and
// reinforcement learning cannot tell them apart again.
func (w *World) Demonstrations(count int) []rollout.Demonstration {
	random, training := w.random("teacher"), w.Training()
	think := func(q Question) string {
		return fmt.Sprintf("<think> %s %s </think>", fillers[random.IntN(len(fillers))], q.chain[random.IntN(len(q.chain))].relation)
	}
	list := make([]rollout.Demonstration, count)
	for i := range list {
		q := training[i%len(training)]
		d, at := rollout.Demonstration{Question: q.Text}, q.subject
		for range 1 + random.IntN(2) {
			f := at.facts[random.IntN(2)]
			action := fmt.Sprintf("%s <search> %s %s </search>", think(q), f.relation, at.name)
			d.Turns = append(d.Turns, rollout.Move{Action: action, Hits: []search.Hit{{Document: f.passage}}})
			at = f.object
		}
		d.Turns = append(d.Turns, rollout.Move{Action: fmt.Sprintf("%s <answer> %s </answer>", think(q), at.name)})
		list[i] = d
	}
	return list
}
