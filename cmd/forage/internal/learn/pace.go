package learn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// A pace holds what the steps were chosen by, and what the estimate is made of.
type pace struct {
	WarmSeconds     float64 `json:"warm_step_seconds"`
	AgentSeconds    float64 `json:"agent_step_seconds"`
	QuestionSeconds float64 `json:"question_seconds"` // to play one
	Questions       int     `json:"questions"`        // at most, if they are yet to be made
	// The steps that were fitted to the time are lowered if the questions prove few. Any other count is the user's, and is kept.
	WarmSteps  int `json:"warm_steps"`
	AgentSteps int `json:"agent_steps"`
}

// A plan is what forage plan prints.
type plan struct {
	StepSeconds float64           `json:"seconds_per_step"`
	ByPhase     local.StepSeconds `json:"seconds_by_phase"`
	Phases      []model.Phase     `json:"phases"`
}

// canWrite takes a billion parameters, in bfloat16, for the least with which a model writes questions that pass their checks.
func (p plan) canWrite() bool { return p.Phases[0].Weights >= 2e9 }

func (f *folder) plan(ctx context.Context, s recipe.Settings) (p plan, err error) {
	dir, err := os.MkdirTemp("", "forage-plan-")
	if err != nil {
		return p, err
	}
	defer os.RemoveAll(dir)
	const bytesAPassage = 500
	s.Retriever.Passages = max(s.Retriever.Passages, int(f.in.documentBytes/bytesAPassage), 1) // since there is no index yet

	s.Episode.Turns = min(s.Episode.Turns, 1) // since most questions need one search, and a plan assumes several
	config := filepath.Join(dir, "config.yaml")
	if err := writeConfig(config, s); err != nil {
		return p, err
	}
	var printed bytes.Buffer
	if err := f.call(ctx, &printed, slices.Concat([]string{"plan", "--json", "--config", config}, f.deviceFlags())...); err != nil {
		return p, fmt.Errorf("the training could not be planned: %w", err)
	}
	return p, json.Unmarshal(printed.Bytes(), &p)
}

// The time for training, unless the user gives another, and the warm start's share of it.
const usualHours, warmShare = 1, 0.4

// However little time or data there is, the warm start needs this many steps to learn the format.
const leastWarmSteps, leastAgentSteps = 30, 10

// Beyond so many passes over its data, a stage learns that by heart.
const warmPasses, agentPasses = 2, 3

func (f *folder) fitSteps(ctx context.Context, agent plan) error {
	warm, err := f.plan(ctx, f.warm)
	if err != nil {
		return err
	}
	p := &f.record.Pace
	p.Questions = cmp.Or(len(f.in.own), f.agent.Synth.Documents.Count)
	p.WarmSeconds, p.AgentSeconds = warm.StepSeconds, agent.StepSeconds
	if f.agent.Loss.SkipSilentGroups {
		const silentShare = 0.5 // of the groups, as measured after a warm start on SQuAD's paragraphs
		p.AgentSeconds -= silentShare * (agent.ByPhase.Score + agent.ByPhase.Update)
	}
	sampling := agent.ByPhase.Prefill + agent.ByPhase.Decode + agent.ByPhase.Search
	p.QuestionSeconds = sampling / float64(f.agent.Questions*f.agent.Samples)

	seconds, toTrain := 3600*cmp.Or(f.Hours, usualHours), p.Questions-f.heldOut(p.Questions)
	f.warm.Steps = f.WarmSteps
	if f.WarmSteps == 0 {
		inTime := int(warmShare * seconds / p.WarmSeconds)
		p.WarmSteps = max(min(inTime, warmPasses*demonstrated(toTrain)/f.warm.Questions), leastWarmSteps)
		f.warm.Steps = p.WarmSteps
	}
	if !f.sets("steps") {
		inTime := int((1 - warmShare) * seconds / p.AgentSeconds)
		p.AgentSteps = max(min(inTime, agentPasses*toTrain/f.agent.Questions), leastAgentSteps)
		f.agent.Steps = p.AgentSteps
	}
	return nil
}

// demonstrated leaves reinforcement learning a third of the questions that the warm start has not seen, and can get wrong.
func demonstrated(questions int) int { return (2*questions + 2) / 3 }

func (f *folder) warmSteps(demonstrations int) int {
	if f.warm.Steps != f.record.Pace.WarmSteps {
		return f.warm.Steps
	}
	return min(f.warm.Steps, max(warmPasses*demonstrations/f.warm.Questions, leastWarmSteps))
}

func (f *folder) agentSteps(questions int) int {
	if f.agent.Steps != f.record.Pace.AgentSteps {
		return f.agent.Steps
	}
	return min(f.agent.Steps, max(agentPasses*questions/f.agent.Questions, leastAgentSteps))
}

// heldOut is a fifth of the questions, or as many as can be scored five times in a small part of the time.
func (f *folder) heldOut(questions int) int {
	if f.Machine.IsGPU() {
		return min((questions+4)/5, 1000)
	}
	return min((questions+4)/5, 200)
}

// announce leaves out the stages that are done.
func (f *folder) announce() {
	p := f.record.Pace
	var total float64
	var parts []string
	add := func(stage string, seconds float64, what string) {
		if !f.isDone(stage) {
			total += seconds
			parts = append(parts, display.Duration(seconds)+" for "+what)
		}
	}
	scored := f.heldOut(p.Questions)
	for _, file := range f.in.scored {
		scored += len(file.questions)
	}
	add(warmRun, float64(f.warm.Steps)*p.WarmSeconds, fmt.Sprintf("the warm start's %d steps", f.warm.Steps))
	add(agentRun, float64(f.agent.Steps)*p.AgentSeconds, fmt.Sprintf("%d steps of reinforcement learning", f.agent.Steps))
	add(scoring, float64(len(systems)*scored)*p.QuestionSeconds, "scoring")
	f.note("This should take about %s, in %s: %s.", display.Duration(total), f.agent.Engine.Precision, english.WordSeries(parts, "and"))
	f.note("That leaves out %s. The settings are in %s and %s. If it is stopped, the same command goes on.",
		f.leftOut(), f.path(warmConfig), f.path(trainConfig))
}

func (f *folder) leftOut() string {
	if f.in.own != nil || f.agent.Synth.Documents.ByRules {
		return "downloading, compiling and indexing"
	}
	return "downloading, compiling, indexing and the model's writing of questions, which shows its own time"
}
