package recipe

// S3-R1 (arXiv 2605.01248): GRPO on the mean of exact match and recall, with a steadier loss,
// on questions that include those of forage synth questions. Beyond Search-R1's departures:
//   - it is built from a summary of the paper, so the clips and the entropy are our own numbers;
//   - the bound on negative advantages is read as a dual clip; loss.clip_negative is the other reading;
//   - recall counts only documents that the policy was shown, and counts without an answer.
var s3R1 = Method{Name: "s3-r1", Preset: presetS3R1, Validate: checkRewarded, Build: buildSearchR1}

func presetS3R1(s *Settings, gpu bool) {
	PresetSearchR1(s, gpu)
	s.Reward.EM = 0.5
	s.Reward.Recall = 0.5
	s.Loss.ClipHigh = 0.28
	s.Loss.DualClip = 3
	s.Loss.Entropy = 0.002
	s.Episode.Turns = 5
}
