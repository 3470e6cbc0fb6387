package run

import "fmt"

// A silenceHint suggests loss.skip_silent_groups to a run that trains much on silent groups. Its
// state follows from the metrics that it has seen, so a resumed run that shows it the log is not told again.
type silenceHint struct {
	steps           int
	silent, trained float64 // tokens
	isGiven         bool
}

// watch takes the next step's metrics, and returns the suggestion at most once.
func (h *silenceHint) watch(metrics map[string]float64) (suggestion string) {
	const (
		leastSteps = 5 // since a step of few questions is often silent by chance
		leastShare = 0.3
	)
	rate, isMeasured := metrics["silent_token_rate"]
	_, isSkipping := metrics["skipped_groups"]
	trained := metrics["trained_tokens"]
	if h.isGiven || !isMeasured || isSkipping || trained == 0 {
		return ""
	}
	h.steps++
	h.silent += rate * trained
	h.trained += trained
	share := h.silent / h.trained
	if h.steps < leastSteps || share < leastShare {
		return ""
	}
	h.isGiven = true
	return fmt.Sprintf("%.0f%% of the trained tokens have been in groups whose advantages are all zero. "+
		"A new run or a fork with --set loss.skip_silent_groups=true would skip them, and lose their KL and entropy terms.", 100*share)
}
