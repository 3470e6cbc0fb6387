package kernels

import (
	"maps"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/model/lm"
)

// surrogates has the policy's loss at each token, by loss.kind. Each also says where one of its limits acted.
// To add a kind, write its function and give it a line here.
var surrogates = map[string]func(Targets, limits) (loss, isClipped *Node){
	"clipped": clipped,
	"cispo":   cispo,
	"dppo":    dppo,
	lm.GSPO:   gspo,
}

// LossKinds lists the values of an objective's Kind.
func LossKinds() []string { return slices.Sorted(maps.Keys(surrogates)) }

// limits holds the numbers of an objective, as scalars.
type limits struct {
	floor, ceiling, negativeFloor *Node // of the ratio
	dualClip, ratioCap, maxShift  *Node
}

func ratioOf(logRatio *Node) *Node { return Exp(ClipScalar(logRatio, -maxLogRatio, maxLogRatio)) }

// clipped is PPO's (arXiv 1707.06347), with the dual clip of arXiv 1912.09729.
func clipped(t Targets, l limits) (loss, isClipped *Node) {
	return clip(ratioOf(Sub(t.LogProbs, t.OldLogProbs)), t.Advantages, l)
}

func clip(ratio, advantages *Node, l limits) (loss, isClipped *Node) {
	isNegative := LessThan(advantages, ZerosLike(advantages))
	free := Neg(Mul(advantages, ratio))
	bounded := Neg(Mul(advantages, Min(Max(ratio, Where(isNegative, l.negativeFloor, l.floor)), l.ceiling)))
	limit := Neg(Mul(advantages, l.dualClip))

	isBounded := GreaterThan(bounded, free)
	isLimited := And(isNegative, GreaterThan(free, limit))
	return Where(isLimited, limit, Where(isBounded, bounded, free)), Or(isBounded, isLimited)
}

// cispo (arXiv 2506.13585) caps a token's weight, so that no token loses its gradient.
func cispo(t Targets, l limits) (loss, isClipped *Node) {
	ratio := ratioOf(Sub(t.LogProbs, t.OldLogProbs))
	weight := StopGradient(Min(ratio, l.ratioCap))
	return Neg(Mul(weight, Mul(t.Advantages, t.LogProbs))), GreaterThan(ratio, l.ratioCap)
}

// dppo (arXiv 2602.04879) bounds how far a probability moves, since a ratio is too strict with rare tokens and too lax with likely ones.
func dppo(t Targets, l limits) (loss, isClipped *Node) {
	loss, _ = cispo(t, l)
	shift := Sub(Exp(t.LogProbs), Exp(t.OldLogProbs))
	hasGoneTooFar := GreaterThan(Mul(Sign(t.Advantages), shift), l.maxShift)
	return Where(hasGoneTooFar, ZerosLike(loss), loss), hasGoneTooFar
}

// gspo (arXiv 2507.18071, in its form for single tokens) gives each token its episode's ratio, and its own gradient.
func gspo(t Targets, l limits) (loss, isClipped *Node) {
	own := Exp(Sub(t.LogProbs, StopGradient(t.LogProbs)))
	return clip(Mul(ratioOf(t.EpisodeLogRatios), own), t.Advantages, l)
}
