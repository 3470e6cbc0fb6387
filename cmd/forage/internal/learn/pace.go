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

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// A pace holds what the steps were chosen by, and what the estimate is made of.
type pace struct {
	Hours           float64 `json:"hours"`
	WarmSeconds     float64 `json:"warm_step_seconds"`
	AgentSeconds    float64 `json:"agent_step_seconds"`
	QuestionSeconds float64 `json:"question_seconds"` // to play one
	Questions       int     `json:"questions"`        // at most, if they are yet to be made
	OwnScored       int     `json:"own_scored"`       // the questions of --eval-data
	// Steps that the user gave are kept, however few the questions are.
	AreWarmStepsGiven  bool `json:"warm_steps_given"`
	AreAgentStepsGiven bool `json:"agent_steps_given"`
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
	config := filepath.Join(dir, "config.yaml")
	if err := writeConfig(config, s); err != nil {
		return p, err
	}
	var printed bytes.Buffer
	if err := f.Forage(ctx, &printed, slices.Concat([]string{"plan", "--json", "--config", config}, f.deviceFlags())...); err != nil {
		return p, fmt.Errorf("the training could not be planned (%w), for the cause above", err)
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
	p := &f.Pace
	p.Hours = cmp.Or(f.Hours, usualHours)
	p.WarmSeconds, p.AgentSeconds = warm.StepSeconds, agent.StepSeconds
	sampling := agent.ByPhase.Prefill + agent.ByPhase.Decode + agent.ByPhase.Search
	p.QuestionSeconds = sampling / float64(f.agent.Questions*f.agent.Samples)
	p.AreWarmStepsGiven, p.AreAgentStepsGiven = f.WarmSteps > 0, f.sets("steps")

	toTrain := p.Questions - f.heldOut(p.Questions)
	f.warm.Steps = f.WarmSteps
	if !p.AreWarmStepsGiven {
		f.warm.Steps = max(int(warmShare*p.Hours*3600/p.WarmSeconds), leastWarmSteps)
		f.warm.Steps = f.warmSteps(toTrain)
	}
	if !p.AreAgentStepsGiven {
		f.agent.Steps = max(int((1-warmShare)*p.Hours*3600/p.AgentSeconds), leastAgentSteps)
		f.agent.Steps = f.agentSteps(toTrain)
	}
	return nil
}

func (f *folder) warmSteps(demonstrations int) int {
	if f.Pace.AreWarmStepsGiven {
		return f.warm.Steps
	}
	return min(f.warm.Steps, max(warmPasses*demonstrations/f.warm.Questions, leastWarmSteps))
}

func (f *folder) agentSteps(questions int) int {
	if f.Pace.AreAgentStepsGiven {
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

func (f *folder) announce() {
	p := f.Pace
	warm, agent := float64(f.warm.Steps)*p.WarmSeconds, float64(f.agent.Steps)*p.AgentSeconds
	scoring := float64(len(systems)*(f.heldOut(p.Questions)+p.OwnScored)) * p.QuestionSeconds
	f.note("This should take up to %s in all, in %s: %s for the warm start's %d steps, %s for %d steps of reinforcement learning, "+
		"and %s for scoring.", display.Duration(warm+agent+scoring), f.agent.Engine.Precision,
		display.Duration(warm), f.warm.Steps, display.Duration(agent), f.agent.Steps, display.Duration(scoring))
	f.note("That leaves out %s. The settings are in %s and %s. If it is stopped, the same command goes on.",
		f.leftOut(), f.path(warmConfig), f.path(trainConfig))
}

func (f *folder) leftOut() string {
	if len(f.Data) > 0 || f.agent.Synth.Documents.ByRules {
		return "downloading, compiling and indexing"
	}
	return "downloading, compiling, indexing and the model's writing of questions, which shows its own time"
}
