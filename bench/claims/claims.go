package main

// An arm is one way to train in the demo's world.
type arm struct {
	name     string
	recipe   string
	settings []string
	// If it has settings for forage synth questions, it trains on the questions of two hops and on what a writer makes of them.
	writing []string
}

// A claim is that a method does better with one of its parts than without.
type claim struct {
	paper, part   string
	with, without arm
	measure       measure
}

// Most arms end near 1 in the demo's 300 steps, where no difference could show.
const shortRun = "steps=150"

func newArm(recipe string, settings ...string) arm {
	return arm{name: recipe, recipe: recipe, settings: settings}
}

func (a arm) but(name string, settings ...string) arm {
	a.name += ", " + name
	a.settings = append(a.settings[:len(a.settings):len(a.settings)], settings...)
	return a
}

func (a arm) writes(name string, settings ...string) arm {
	a.name += ", " + name
	a.writing = append([]string{}, settings...)
	return a
}

// claims leaves out SearchMaster's over-opening penalty, since the demo's world has nothing to open.
func claims() []claim {
	searchR1 := newArm("search-r1", shortRun)
	stepSearch := newArm("stepsearch", shortRun)
	slate := newArm("slate", shortRun)
	zeroSearch := newArm("zerosearch")
	searchMaster := newArm("searchmaster")
	s3R1 := newArm("s3-r1", shortRun, "optimizer.mini_batches=4") // since clips act only from the second on

	noStepRewards := stepSearch.but("no step rewards", "reward.gain=0", "reward.redundancy=0")
	answerOnly := noStepRewards.but("no key reward", "reward.keys=0")
	strain := []string{"optimizer.learning_rate=4e-3", "loss.kl=0.001"} // since neither falls at the demo's rate and KL
	strained := stepSearch.but("strained", strain...)
	strainedGRPO := newArm("stepsearch", answerOnly.settings...).but("GRPO", "credit.estimator=grpo").but("strained", strain...)
	wholeEpisodes := slate.but("whole episodes", "slate.truncate=false")
	noJudge := []string{"reward.judge.think=0", "reward.judge.query=0", "reward.judge.answer=0", "reward.judge.bonus=0", "reward.em=1"}
	verified := s3R1.writes("verified questions from hard anchors")
	return []claim{
		{"Search-R1", "masking observations", searchR1, searchR1.but("no mask", "loss.mask_observations=false"), meanScore},

		{"StepSearch", "step rewards", stepSearch, noStepRewards, meanScore},
		{"StepSearch", "step and key rewards", stepSearch, answerOnly, meanScore},
		// A run that never learns has nothing to fall from, so the fall alone would not do.
		{"StepSearch", "stability, against GRPO", strained, strainedGRPO, worstFall},
		{"StepSearch", "stability, against GRPO", strained, strainedGRPO, lastScore},

		{"SLATE", "truncated sampling", slate, wholeEpisodes, meanScore},
		{"SLATE", "dense judging", slate, slate.but("no judge", noJudge...), meanScore},
		{"SLATE", "both together", slate, wholeEpisodes.but("no judge", noJudge...), meanScore},

		// The curriculum's chance of noise has a mean of 0.19. The mean score would favour the arm with less noise at first.
		{"ZeroSearch", "rising noise, against steady", zeroSearch,
			zeroSearch.but("steady noise", "simulator.noise.start=0.19", "simulator.noise.end=0.19"), lastScore},
		{"ZeroSearch", "rising noise, against falling", zeroSearch,
			zeroSearch.but("falling noise", "simulator.noise.start=0.5", "simulator.noise.end=0", "simulator.noise.base=0.25"), lastScore},
		// A tiny model follows no instructions. Untuned, it answers a bare query from memory, and a garbled one stands for noise.
		{"ZeroSearch", "a tuned simulator, against an untuned one", zeroSearch,
			zeroSearch.but("untuned", "simulator.tuned=false"), meanScore},

		{"SearchMaster", "the evidence chain", searchMaster, searchMaster.but("no chain", "selfplay.min_chain=0"), meanScore},
		{"SearchMaster", "the depth reward", searchMaster, searchMaster.but("no depth reward", "selfplay.full_depth=1"), meanScore},

		{"S3-R1", "the recall reward", s3R1, s3R1.but("no recall", "reward.recall=0", "reward.em=1"), meanScore},
		{"S3-R1", "its clips", s3R1, s3R1.but("plain clips", "loss.clip_high=0.2", "loss.dual_clip=0"), meanScore},
		{"S3-R1", "the entropy bonus, against none", s3R1.but("entropy", "loss.entropy=0.002"), s3R1, meanScore},
		{"S3-R1", "hard anchors, against random", verified,
			s3R1.writes("verified questions from random anchors", "synth.questions.samples=0"), meanScore},
		{"S3-R1", "verified questions, against unverified", verified,
			s3R1.writes("unverified questions", "synth.questions.min_oracle_f1=0", "synth.questions.min_retrieval_f1=0"), meanScore},
	}
}
