// Package estimate makes up the episodes of a run that is only planned, and lists the passes that the loop would make over them.
package estimate

import "github.com/forage/forage/model/lm"

// mostEpisodes bounds the work of an estimate. A larger step is taken to last longer in proportion.
const mostEpisodes = 2560

const assumed = "assumed"

// A Sample is some steps whose mean time, multiplied by Scale, is that of a step of the run.
type Sample struct {
	Steps  []Step
	Scale  float64
	Source string // "assumed", or a run
}

// A Step is a step's episodes, with ids that matter only in being equal or not.
type Step struct {
	groups []sampleGroup
	Asked  []lm.Sequence // of a second model
}

type sampleGroup struct {
	episodes  []lm.Sequence
	wave      int // how many others of its question it waits for
	isTrained bool
}

// Lengths are means over the sequences that are sampled.
type Lengths struct {
	Source        string  `json:"source"`   // "assumed", or a run
	Episodes      float64 `json:"episodes"` // in a step
	Tokens        float64 `json:"tokens"`
	SampledTokens float64 `json:"sampled_tokens"`
}

// AreAssumed reports that they are not those of a run.
func (l Lengths) AreAssumed() bool { return l.Source == assumed }

// Lengths measures the sample's episodes.
func (s Sample) Lengths() Lengths {
	var episodes, tokens, sampled float64
	for _, step := range s.Steps {
		for _, group := range step.groups {
			for _, episode := range group.episodes {
				episodes++
				tokens += float64(len(episode.Tokens))
				sampled += float64(len(episode.Targets))
			}
		}
	}
	return Lengths{
		Source: s.Source, Episodes: episodes * s.Scale / float64(len(s.Steps)),
		Tokens: tokens / max(episodes, 1), SampledTokens: sampled / max(episodes, 1),
	}
}

// Searches counts the replies that a step's episodes get, each of which is a gap between their targets.
func (s Sample) Searches() (count float64) {
	for _, step := range s.Steps {
		for _, group := range step.groups {
			for _, episode := range group.episodes {
				for i := 1; i < len(episode.Targets); i++ {
					if episode.Targets[i].Position > episode.Targets[i-1].Position+1 {
						count++
					}
				}
			}
		}
	}
	return count * s.Scale / float64(len(s.Steps))
}
