package recipe_test

import "testing"

func TestServersTurnTheCorrectionOnUnlessTheRatioIsToThem(t *testing.T) {
	for source, level := range map[string]string{"trainer": "token", "sampler": "off"} {
		loop, err := build(t, nil, tasksNamed("a"), "sampler.urls=http://localhost:1", "loss.old_logprobs="+source)
		if err != nil {
			t.Fatal(err)
		}
		if loop.Correction.Level != level || loop.SamplerLogProbs != (source == "sampler") {
			t.Errorf("from the %s: the correction is %s, and SamplerLogProbs is %v", source, loop.Correction.Level, loop.SamplerLogProbs)
		}
	}
}

func TestTheSamplersLogProbsAreRefusedWhereTheyMakeNoSense(t *testing.T) {
	for set, want := range map[string]string{
		"loss.correction.level=sequence": "needs loss.correction.level=off",
		"loss.mask_observations=false":   "needs loss.mask_observations=true",
	} {
		_, err := load(t, "loss.old_logprobs: sampler", set)
		expectError(t, err, want)
	}
}

func TestSettingsThatLackTheNewerChoicesAreValid(t *testing.T) {
	s := mustLoad(t, "")
	s.Loss.OldLogProbs = ""
	s.Engine.Kernels = ""
	if err := s.Validate(); err != nil {
		t.Error(err)
	}
}
