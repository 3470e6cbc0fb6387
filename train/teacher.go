package train

import (
	"context"
	"fmt"

	"github.com/forage/forage/model/lm"
)

// A Teacher is a model that the policy learns to agree with on the policy's own samples, which is on-policy distillation.
// Each sampled token's advantage gains Weight times the teacher's log-probability less the old policy's.
type Teacher struct {
	Score  func(ctx context.Context, batch []lm.Sequence, temperature float64) ([][]float32, error)
	Weight float64
}

func (l *Loop) askTeacher(ctx context.Context, examples []*example) error {
	logProbs, err := l.Teacher.Score(ctx, sequencesOf(examples), l.Objective.Temperature)
	if err != nil {
		return fmt.Errorf("the teacher: %w", err)
	}
	for i, row := range byExample(examples, logProbs) {
		examples[i].taught = row
	}
	return nil
}

// teachersLead returns the teacher's log-probability of a target less the old policy's, if it is an action's and there is a teacher.
func (e *example) teachersLead(i int) (lead float64, isTaught bool) {
	if e.taught == nil || e.offsets[i] == inObservation {
		return 0, false
	}
	return float64(e.taught[i] - e.Targets[i].OldLogProb), true
}

// describeTeacher estimates the policy's KL divergence from the teacher, which distillation lowers.
func (metrics Metrics) describeTeacher(examples []*example) {
	m := means{}
	for _, e := range examples {
		for i := range e.Targets {
			if lead, isTaught := e.teachersLead(i); isTaught {
				m.of("teacher/kl").add(-lead)
			}
		}
	}
	m.writeTo(metrics)
}
