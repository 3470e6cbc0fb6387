package main

import (
	"math/rand/v2"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
)

// lessons teach the writer to ask about either passage of a question of two hops, and to answer what it asked: from those two passages,
// and from two such as a search finds, which are the right one and another with the same name, in either order.
func lessons(twoHops []dataset.Question) (list []rollout.Demonstration) {
	teach := func(request, reply string) {
		messages := []lm.Message{{Role: "user", Content: request}, {Role: "assistant", Content: reply}}
		list = append(list, rollout.Demonstration{Messages: messages})
	}
	naming := map[string][]string{}
	for _, q := range twoHops {
		for _, gold := range q.Gold {
			_, subject, object := parseFact(gold.Text)
			naming[subject] = append(naming[subject], gold.Text)
			naming[object] = append(naming[object], gold.Text)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, q := range twoHops {
		passages := q.Gold[0].Text + " " + q.Gold[1].Text
		for _, gold := range q.Gold {
			relation, subject, object := parseFact(gold.Text)
			question, answer := "what is "+relation+" of "+subject+" ?", "\nAnswer: "+object
			teach(passages, "Question: "+question+" "+answer)
			teach(passages+" "+question, answer)

			hits := []string{gold.Text, naming[subject][random.IntN(len(naming[subject]))]}
			first := random.IntN(2)
			teach(hits[first]+" "+hits[1-first]+" "+question, answer)
		}
	}
	return list
}

// parseFact takes apart a passage such as "the home of Datu Ziko is Kamo Muvi ."
func parseFact(passage string) (relation, subject, object string) {
	phrase, object, _ := strings.Cut(strings.TrimSuffix(passage, " ."), " is ")
	relation, subject, _ = strings.Cut(phrase, " of ")
	return relation, subject, object
}
