package recipe

// S3-R1 (arXiv 2605.01248): GRPO on the mean of exact match and recall, with a steadier loss,
// on questions that include those of forage synth questions. Beyond Search-R1's departures:
//   - it is built from a summary of the paper, so the clips and the entropy are our own numbers;
//   - the bound on negative advantages is read as a dual clip; loss.clip_negative is the other reading;
//   - recall counts only documents that the policy was shown, and counts without an answer.

func s3R1Preset(s *Settings, gpu bool) {
	searchR1Preset(s, gpu)
	s.Reward.EM, s.Reward.Recall = 0.5, 0.5
	s.Loss.ClipHigh, s.Loss.DualClip, s.Loss.Entropy = 0.28, 3, 0.002
	s.Episode.Turns = 5
}
