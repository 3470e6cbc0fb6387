package kernels

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/lm"
)

// maxLogRatio bounds a log-ratio before it is exponentiated.
const maxLogRatio = 20

// Coefficients returns the numbers of an objective as Loss takes them. They are an input
// and not constants, so that changing them compiles nothing.
func Coefficients(o lm.Objective) []float32 {
	return []float32{
		float32(1 - o.ClipLow),
		float32(1 + o.ClipHigh),
		float32(1 - cmp.Or(o.ClipNegative, o.ClipLow)),
		float32(cmp.Or(o.DualClip, math.Exp(maxLogRatio+1))),
		float32(o.Entropy),
		float32(o.KL),
		float32(o.RatioCap),
		float32(o.MaxShift),
	}
}

// Targets holds what the loss needs to know of each trained token, as vectors.
type Targets struct {
	LogProbs, Entropy                          *Node
	OldLogProbs, ReferenceLogProbs, Advantages *Node
	EpisodeLogRatios                           *Node // which only GSPO needs
}

// Losses holds vectors with an entry for each target.
type Losses struct {
	Total, KL *Node
	Clipped   *Node // 1 where a clip has stopped or lessened the surrogate's gradient
}

// Loss computes the objective at each target. Only the form of o is read: its numbers
// come from coefficients.
func Loss(t Targets, o lm.Objective, coefficients *Node) Losses {
	c := scalars(coefficients)
	losses := Losses{Total: Neg(t.LogProbs), KL: ZerosLike(t.LogProbs), Clipped: ZerosLike(t.LogProbs)}
	if !o.Likelihood {
		if o.OnPolicy {
			t.OldLogProbs, t.EpisodeLogRatios = StopGradient(t.LogProbs), ZerosLike(t.LogProbs)
		}
		surrogate, isKnown := surrogates[cmp.Or(o.Kind, "clipped")]
		if !isKnown {
			panic(fmt.Errorf("unknown kind of loss %q", o.Kind))
		}
		loss, isClipped := surrogate(t, limits{
			floor: c[0], ceiling: c[1], negativeFloor: c[2], dualClip: c[3], ratioCap: c[6], maxShift: c[7],
		})
		losses.Total, losses.Clipped = loss, ops.Widen(isClipped)
	}
	if o.Entropy != 0 {
		losses.Total = Sub(losses.Total, Mul(t.Entropy, c[4]))
	}
	if o.KL != 0 {
		losses.KL = divergence(Sub(t.LogProbs, t.ReferenceLogProbs), o.KLEstimator)
		losses.Total = Add(losses.Total, Mul(losses.KL, c[5]))
	}
	return losses
}

func divergence(d *Node, estimator lm.KLEstimator) *Node {
	if plain, ok := strings.CutSuffix(string(estimator), "+"); ok {
		k2 := divergence(d, lm.K2)
		return Add(Sub(k2, StopGradient(k2)), StopGradient(divergence(d, lm.KLEstimator(plain))))
	}
	switch estimator {
	case lm.K1:
		return d
	case lm.Abs:
		// Abs would have slope 1 at 0, where every token is at the first step.
		return Mul(d, StopGradient(Sign(d)))
	case lm.K2:
		return MulScalar(Square(d), 0.5)
	case lm.K3:
		d = ClipScalar(d, -maxLogRatio, maxLogRatio)
		return MinScalar(AddScalar(Add(Exp(Neg(d)), d), -1), 10)
	}
	panic(fmt.Errorf("unknown KL estimator %q", estimator))
}

// ValueLoss is PPO's loss for a critic: half the larger squared error of the values and
// of the values kept within clip of the old ones.
func ValueLoss(values, oldValues, returns, clip *Node) *Node {
	near := StopGradient(nearOld(values, oldValues, clip))
	return MulScalar(Square(Sub(Where(IsValueClipped(values, oldValues, returns, clip), near, values), returns)), 0.5)
}

// IsValueClipped reports where the clip stops the gradient of ValueLoss.
func IsValueClipped(values, oldValues, returns, clip *Node) *Node {
	return GreaterThan(Abs(Sub(nearOld(values, oldValues, clip), returns)), Abs(Sub(values, returns)))
}

func nearOld(values, oldValues, clip *Node) *Node {
	return Min(Max(values, Sub(oldValues, clip)), Add(oldValues, clip))
}
