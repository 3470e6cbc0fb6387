package run

import (
	"slices"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train"
)

// A history is what a run's folder says of the steps that are done.
type history struct {
	log           []train.Metrics
	sampledTokens int64
	rollbacks     int
}

func readHistory(folder *rundir.Run) (history, error) {
	lines, err := folder.Metrics()
	if err != nil {
		return history{}, err
	}
	alarms, err := folder.Alarms()
	if err != nil {
		return history{}, err
	}
	log := make([]train.Metrics, len(lines))
	for i, line := range lines {
		log[i] = line
	}
	rollbacks := slices.DeleteFunc(alarms, func(a rundir.Alarm) bool { return a.BackTo == nil })
	return history{log: log, sampledTokens: sampledIn(lines), rollbacks: len(rollbacks)}, nil
}

// sampledIn adds up a stored log's sampled tokens, of which a folder keeps no other count.
func sampledIn(log []map[string]float64) (tokens int64) {
	for _, line := range log {
		tokens += int64(line["sampled_tokens"] + line["sampler/sampled_tokens"])
	}
	return tokens
}
