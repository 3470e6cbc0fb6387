package lm

import (
	"context"
	"errors"
)

// ErrNotFinite is the cause when an output or a gradient is NaN or infinite. No weight has then been changed.
var ErrNotFinite = errors.New("not finite")

// A Learner scores token sequences and trains on them. Whatever prefix the sequences
// of a batch have in common is computed once.
type Learner interface {
	// Score returns each target's log-probability, by sequence.
	Score(ctx context.Context, batch []Sequence, under Weights, temperature float64) ([][]float32, error)
	// Update takes one optimiser step on the weighted sum of the targets' losses.
	Update(ctx context.Context, batch []Sequence, o Objective, learningRate float64) (Update, error)
}

// Weights picks one of a learner's two models.
type Weights int

// The policy is being trained. The reference is the policy as it started.
const (
	Policy Weights = iota
	Reference
)

// A Sequence is a path of tokens and the places on it that are scored or trained.
type Sequence struct {
	Tokens  []int32
	Targets []Target
}

// A Target is the prediction of Tokens[Position] from the tokens before it.
type Target struct {
	Position         int
	Weight           float32 // the target's share of the loss, normaliser included
	Advantage        float32
	OldLogProb       float32 // unused if the objective is on policy
	ReferenceLogProb float32 // unused if the objective has no KL term
	OldValue, Return float32 // read only by a Critic
	// EpisodeLogRatio is the mean, over the episode's targets, of the new log-probability less the old. Only GSPO reads it.
	EpisodeLogRatio float32
}

// An Objective is the loss at one target:
//
//	surrogate − Entropy·entropy + KL·divergence
//
// With ρ the ratio of new to old probability and A the advantage, the surrogate is
// max(−Aρ, −A·clip(ρ)), unless Kind names another.
type Objective struct {
	// Likelihood replaces the surrogate by the negative log-probability.
	Likelihood bool
	// OnPolicy says that the weights being trained are the old weights, so that the
	// update's own forward pass gives the old log-probabilities.
	OnPolicy    bool
	Temperature float64

	ClipLow      float64 // ρ is clipped to at least 1 − ClipLow
	ClipHigh     float64 // and to at most 1 + ClipHigh
	ClipNegative float64 // replaces ClipLow where A < 0, unless it is 0
	DualClip     float64 // where A < 0, the surrogate is at most −A·DualClip; 0 is off

	Entropy     float64
	KL          float64
	KLEstimator KLEstimator

	Kind     string  // of the surrogate: clipped, the default, cispo, dppo or gspo. docs/estimators.md has the formulas.
	RatioCap float64 // cispo and dppo weigh a token by ρ, but by no more than this
	MaxShift float64 // dppo leaves out a token whose probability has already moved this far the way that A asks
}

// GSPO is the Kind whose ratio is that of a whole episode.
const GSPO = "gspo"

// A KLEstimator estimates the divergence from the reference from one token's
// d = log π − log π_ref. A "+" after its name keeps its value and takes K2's gradient.
type KLEstimator string

// The estimators.
const (
	K1  KLEstimator = "k1"  // d
	Abs KLEstimator = "abs" // |d|
	K2  KLEstimator = "k2"  // d²/2
	K3  KLEstimator = "k3"  // exp(−d) + d − 1, with d within ±20 and the result at most 10
)

// KLEstimators lists every valid estimator.
func KLEstimators() []KLEstimator {
	return []KLEstimator{K1, Abs, K2, K3, K1 + "+", Abs + "+", K3 + "+"}
}

// An Update reports one optimiser step. All of it was measured before the step.
type Update struct {
	LogProbs [][]float32 // of each target, by sequence
	Loss     float64     // the weighted sum
	// Means over the targets.
	Entropy, KL, Clipped float64
	GradientNorm         float64 // before clipping
	Tokens               int     // how many were computed, without padding
}
