package train

import (
	"fmt"
	"slices"
	"strings"
)

// Aggregation says how the losses of a mini-batch's tokens become one number. The
// normaliser goes into the tokens' weights, so micro-batches cannot change the result.
type Aggregation struct {
	// How the tokens' losses in a mini-batch [become one number](estimators.md#the-loss): `token-mean`, `seq-mean-token-sum`,
	// `seq-mean-token-mean` or `seq-mean-token-sum-norm` (verl's `loss_agg_mode`).
	Mode string `yaml:"mode"`
	// The number by which the mode `seq-mean-token-sum-norm` divides each episode's sum of token losses, before their mean is taken
	// (verl's `loss_scale_factor`). 0 means `episode.context`.
	Constant float64 `yaml:"constant"`
}

// The modes, under verl's names.
const (
	TokenMean           = "token-mean"
	SeqMeanTokenSum     = "seq-mean-token-sum"
	SeqMeanTokenMean    = "seq-mean-token-mean"
	SeqMeanTokenSumNorm = "seq-mean-token-sum-norm"
)

// Validate names the first field that is wrong, by its key.
func (a Aggregation) Validate() error {
	modes := []string{TokenMean, SeqMeanTokenSum, SeqMeanTokenMean, SeqMeanTokenSumNorm}
	if !slices.Contains(modes, a.Mode) {
		return fmt.Errorf("mode is %q, and must be one of %s", a.Mode, strings.Join(modes, ", "))
	}
	return nil
}

// weigh sets the weights of a mini-batch. Rejected tokens get none and are not counted.
func (a Aggregation) weigh(examples []*example) {
	var tokens, sequences float64
	counts := make([]float64, len(examples))
	for i, e := range examples {
		for _, rejected := range e.rejected {
			if !rejected {
				counts[i]++
			}
		}
		tokens += counts[i]
		sequences += min(counts[i], 1)
	}
	for i, e := range examples {
		divisor := tokens
		switch a.Mode {
		case SeqMeanTokenSum:
			divisor = sequences
		case SeqMeanTokenMean:
			divisor = sequences * counts[i]
		case SeqMeanTokenSumNorm:
			divisor = sequences * a.Constant
		}
		for j, rejected := range e.rejected {
			if !rejected {
				e.Targets[j].Weight = float32(1 / divisor)
			}
		}
	}
}
