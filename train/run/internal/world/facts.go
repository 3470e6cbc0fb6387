package world

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
)

// Facts returns what ZeroSearch's simulator knows before it is tuned, as a real one would from pretraining: the part of the
// world that training shows. One that knows nothing can only copy the answer that it is told. It then gives that for any query
// with the question's last relation, and the policy learns to skip the first hop.
func (w *World) Facts() (lessons []rollout.Demonstration) {
	for _, e := range w.seen {
		for _, f := range e.facts {
			query := lm.Message{Role: "user", Content: f.relation + " " + e.name}
			reply := simulator.Reply([]search.Hit{{Document: f.passage}})
			lessons = append(lessons, rollout.Demonstration{Messages: []lm.Message{query, reply}})
		}
	}
	return lessons
}
