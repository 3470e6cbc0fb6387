package recipe

// Search-R1 (arXiv 2503.09516), with GRPO unless credit.estimator says otherwise.
// It departs from the paper and its code in that:
//   - the prompt and the reminder are our own words, and the retriever is the user's;
//   - the sampled tokens are trained, not a cut and re-encoded copy of their text;
//   - the answer comes from the last action alone, never from the prompt's tags;
//   - of a tag that is opened twice, the later one counts;
//   - a long observation is cut inside its passages, and a long episode is ended, not cut;
//   - GAE steps over observations, where the authors' code runs through them;
//   - one normaliser serves a whole mini-batch, whatever the micro-batches.

func searchR1Preset(s *Settings, gpu bool) {
	s.Loss.KL, s.Loss.Entropy, s.Loss.DualClip = 0.001, 0.001, 0
	s.Optimizer.WarmUp = 0.285
	if gpu {
		s.Optimizer.MiniBatches = 10 // of 256 episodes
	}
}
