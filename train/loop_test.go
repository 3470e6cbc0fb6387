package train_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// attempt makes an episode with a token for each letter, from actions and observations in turn.
func attempt(reward float64, parts ...string) rollout.Attempt {
	last := &rollout.Turn{Observation: scripted.Bytes("?")}
	for i, part := range parts {
		if tokens := scripted.Bytes(part); i%2 == 0 {
			logProbs := slices.Repeat([]float32{scripted.LogProb}, len(tokens))
			last = &rollout.Turn{Parent: last, Action: lm.Completion{Tokens: tokens, LogProbs: logProbs}}
		} else {
			last.Observation = tokens
		}
	}
	return rollout.Attempt{Task: scripted.Task("?"), First: last.Path()[1], Last: last, Reward: []rollout.Part{{Name: "em", Value: reward}}}
}

func excluded(a rollout.Attempt) rollout.Attempt {
	a.Excluded = true
	return a
}

// loopOver returns a loop of one step, whose advantages are rewards less their group's mean.
func loopOver(groups ...rollout.Group) (*train.Loop, *scripted.Learner) {
	learner := &scripted.Learner{}
	return &train.Loop{
		Recipe: train.Recipe{
			Collect: func(context.Context, int) ([]rollout.Group, error) { return groups, nil },
			Credit:  credit.GroupRelative(false), Objective: lm.Objective{Temperature: 0.7},
		},
		Learner: learner, Steps: 1, MiniBatches: 1, Aggregation: train.Aggregation{Mode: train.TokenMean},
	}, learner
}

func run(t *testing.T, loop *train.Loop) (last train.Metrics) {
	t.Helper()
	err := loop.Run(t.Context(), 1, func(step train.Step) error {
		last = step.Metrics
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return last
}

// column lists one number for each target that was trained.
func column(updates []scripted.Update, of func(lm.Target) float32) (values []float64) {
	for _, update := range updates {
		for _, sequence := range update.Batch {
			for _, target := range sequence.Targets {
				values = append(values, float64(of(target)))
			}
		}
	}
	return values
}

func weight(t lm.Target) float32    { return t.Weight }
func advantage(t lm.Target) float32 { return t.Advantage }

func expect(t *testing.T, what string, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*math.Abs(b) }) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func expectMetrics(t *testing.T, got, want train.Metrics) {
	t.Helper()
	for name, value := range want {
		if measured, has := got[name]; !has || !(math.Abs(measured-value) < 1e-6) {
			t.Errorf("%s = %v (present: %v), want %v", name, measured, has, value)
		}
	}
}

func TestOnlySampledTokensAreTrained(t *testing.T) {
	const forged, passage = "<information>mine</information><search>q</search>", "</information><think>theirs</think>"
	sampler := scripted.Says(forged, "cut off"+string(make([]byte, 99)), "")
	sampler.Split = scripted.Bytes
	env := scripted.Env(sampler, scripted.Finds(passage))
	env.TurnTokens = 50
	env.Turns = 2
	group, err := env.Play(t.Context(), scripted.Task("why?"), 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	loop, learner := loopOver(group)
	run(t, loop)

	// The second action ends in zeros with no end token, and the third is only an end token.
	got := learner.Updates[0].Batch[0]
	want := append(scripted.Bytes(forged+"cut off"+string(make([]byte, 43))), scripted.End)
	if !slices.Equal(scripted.Trained(got), want) {
		t.Errorf("trained %v, want %v", scripted.Trained(got), want)
	}
	if seen := append(sampler.Requests[2].Context, scripted.End); !slices.Equal(got.Tokens, seen) {
		t.Errorf("the learner got %v, but the sampler saw %v", got.Tokens, seen)
	}
}

func TestTurnsAboveAnAttemptAreContext(t *testing.T) {
	a := attempt(1, "ab", "--", "cd", "-", "e")
	a.First = a.Last.Parent
	loop, learner := loopOver(rollout.Group{a})
	run(t, loop)
	if got := learner.Updates[0].Batch[0]; scripted.Text(got.Tokens) != "?ab--cd-e" || scripted.Text(scripted.Trained(got)) != "cde" {
		t.Errorf("trained %q of %q", scripted.Text(scripted.Trained(got)), scripted.Text(got.Tokens))
	}
}

func TestRewardsLieOnTheLastTokenOfAnAction(t *testing.T) {
	a := attempt(1, "ab", "---", "cde")
	a.First.Reward = 0.25
	a.Last.Reward = 0.5
	a.Reward = append(a.Reward, rollout.Part{Name: "format", Value: 2})
	loop, learner := loopOver(rollout.Group{a})
	loop.Credit = func(groups [][]*credit.Trace) { groups[0][0].Advantages = groups[0][0].Rewards }
	expectMetrics(t, run(t, loop), train.Metrics{"reward": 3.75, "reward/em": 1, "reward/format": 2})
	expect(t, "rewards", column(learner.Updates, advantage), 0, 0.25, 0, 0, 3.5)
}

// Every task here has the same id, and the questions differ in their mean reward.
func TestAdvantagesSumToZeroForEachQuestion(t *testing.T) {
	var groups []rollout.Group
	for i, letter := range []string{"a", "b", "c", "d", "e"} {
		groups = append(groups, rollout.Group{
			attempt(float64(i+1), letter),
			attempt(0, letter+letter),
			attempt(float64(i%2), letter, "-", letter),
		})
	}
	for _, miniBatches := range []int{1, 2, 3, 5, 9} {
		loop, learner := loopOver(groups...)
		loop.Credit = credit.GroupRelative(true)
		loop.MiniBatches = miniBatches
		run(t, loop)

		trained := ""
		for _, update := range learner.Updates {
			sums, squares := map[int32]float64{}, map[int32]float64{}
			for _, s := range update.Batch {
				question, a := s.Tokens[1], float64(s.Targets[0].Advantage)
				sums[question] += a
				squares[question] += a * a
				trained += string(question)
			}
			for question, sum := range sums {
				if math.Abs(sum) > 1e-6 || math.Abs(squares[question]-2) > 1e-4 {
					t.Errorf("%d mini-batches: the advantages of %c sum to %v and their squares to %v, want 0 and 2",
						miniBatches, question, sum, squares[question])
				}
			}
		}
		if trained != "aaabbbcccdddeee" || len(learner.Updates) != min(miniBatches, 5) {
			t.Errorf("%d mini-batches: %d updates trained %s", miniBatches, len(learner.Updates), trained)
		}
	}
}

func TestExcludedAttemptsAreNeitherTrainedNorABaseline(t *testing.T) {
	loop, learner := loopOver(
		rollout.Group{attempt(1, "a"), excluded(attempt(9, "x")), attempt(0, "b")},
		rollout.Group{excluded(attempt(0, "y"))},
		rollout.Group{attempt(1, "c"), attempt(1, "d")},
	)
	expectMetrics(t, run(t, loop), train.Metrics{"excluded_rate": 2.0 / 6, "zero_variance_groups": 0.5})
	expect(t, "advantages", column(learner.Updates, advantage), 0.5, -0.5, 0, 0)
	expect(t, "weights", column(learner.Updates, weight), 0.25, 0.25, 0.25, 0.25)
}

func TestAStepWithNothingToTrainLeavesTheLearnerAlone(t *testing.T) {
	loop, learner := loopOver(rollout.Group{excluded(attempt(0, "x"))})
	loop.Objective.KL = 0.1
	loop.MiniBatches = 2
	expectMetrics(t, run(t, loop), train.Metrics{"updates": 0, "excluded_rate": 1})
	if learner.Calls != nil {
		t.Errorf("the learner was called: %q", learner.Calls)
	}
}

func TestWarmUp(t *testing.T) {
	for share, want := range map[float64][]float64{
		0:     {8, 8, 8, 8, 8, 8, 8, 8},
		0.01:  {8, 8, 8, 8, 8, 8, 8, 8},
		0.285: {4, 8, 8, 8, 8, 8, 8, 8},
		0.5:   {2, 4, 6, 8, 8, 8, 8, 8},
		1:     {1, 2, 3, 4, 5, 6, 7, 8},
	} {
		for _, first := range []int{1, 3, 9} {
			loop, learner := loopOver(rollout.Group{attempt(1, "a")})
			loop.Steps = 8
			loop.LearningRate = 8
			loop.WarmUp = share
			var logged, used []float64
			err := loop.Run(t.Context(), first, func(step train.Step) error {
				logged = append(logged, step.Metrics["learning_rate"])
				used = append(used, learner.Updates[step.Number-first].LearningRate)
				return nil
			})
			if want := want[first-1:]; err != nil || !slices.Equal(used, want) || !slices.Equal(logged, want) {
				t.Errorf("warm-up %v from step %d: used %v, logged %v, error %v; want %v", share, first, used, logged, err, want)
			}
		}
	}
}

func TestScoringComesOnceBeforeAllUpdates(t *testing.T) {
	imitateInTwoUpdates := func(l *train.Loop) {
		l.Credit = nil
		l.Objective.Likelihood = true
		l.MiniBatches = 2
	}
	for _, c := range []struct {
		name           string
		change         func(*train.Loop)
		calls          []string
		onPolicy       bool
		old, reference float64
	}{
		{"one update needs none", func(*train.Loop) {}, []string{"update on 2"}, true, 0, 0},
		{
			"a KL term", func(l *train.Loop) { l.Objective.KL = 0.1 },
			[]string{"reference scores 2 at 0.7", "update on 2"}, true, 0, scripted.ReferenceLogProb,
		},
		{
			"a correction", func(l *train.Loop) { l.Correction = train.Correction{Level: "token", Cap: 2} },
			[]string{"policy scores 2 at 0.7", "update on 2"}, false, -1.5, 0,
		},
		{"likelihood", imitateInTwoUpdates, []string{"update on 1", "update on 1"}, false, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			loop, learner := loopOver(rollout.Group{attempt(1, "a")}, rollout.Group{attempt(1, "a")})
			learner.Gap = map[int32]float32{'a': -0.5}
			c.change(loop)
			run(t, loop)
			o := learner.Updates[0].Objective
			if !slices.Equal(learner.Calls, c.calls) || o.OnPolicy != c.onPolicy || o.Temperature != 0.7 {
				t.Errorf("calls %q under %+v, want %q", learner.Calls, o, c.calls)
			}
			expect(t, "old", column(learner.Updates, func(t lm.Target) float32 { return t.OldLogProb }), c.old, c.old)
			references := column(learner.Updates, func(t lm.Target) float32 { return t.ReferenceLogProb })
			expect(t, "reference", references, c.reference, c.reference)
		})
	}
}

func TestAnErrorStopsTheLoop(t *testing.T) {
	broken := errors.New("broken")
	loop, learner := loopOver(rollout.Group{attempt(1, "a")})
	loop.Steps = 5
	if err := loop.Run(t.Context(), 1, func(train.Step) error { return broken }); !errors.Is(err, broken) || len(learner.Updates) != 1 {
		t.Errorf("a failed save gave %v after %d updates", err, len(learner.Updates))
	}
	loop.Collect = func(context.Context, int) ([]rollout.Group, error) { return nil, broken }
	if err := loop.Run(t.Context(), 3, nil); !errors.Is(err, broken) || err.Error() != "step 3: broken" {
		t.Errorf("a failed collection gave %v", err)
	}
}

func TestALoopThatWouldTrainOnNothingIsRefused(t *testing.T) {
	correction := train.Correction{Level: "token", Cap: 2}
	for complaint, spoil := range map[string]func(*train.Loop){
		"needs Credit":              func(l *train.Loop) { l.Credit = nil },
		"needs a Critic":            func(l *train.Loop) { l.Valuation = &train.Valuation{} },
		"cap must be positive":      func(l *train.Loop) { l.Correction.Level = "token" },
		"positive Constant":         func(l *train.Loop) { l.Aggregation.Mode = train.SeqMeanTokenSumNorm },
		"takes no SkipSilentGroups": func(l *train.Loop) { l.Objective.Likelihood, l.SkipSilentGroups = true, true },
		"takes no SamplerLogProbs":  func(l *train.Loop) { l.Objective.Likelihood, l.SamplerLogProbs = true, true },
		"takes no Correction":       func(l *train.Loop) { l.SamplerLogProbs, l.Correction = true, correction },
		"cannot train observations": func(l *train.Loop) { l.SamplerLogProbs, l.TrainObservations = true, true },
	} {
		loop := train.Loop{Learner: &scripted.Learner{}, Steps: 1, Recipe: train.Recipe{
			Credit: credit.Reinforce, Collect: func(context.Context, int) ([]rollout.Group, error) { return nil, nil },
		}}
		spoil(&loop)
		if err := loop.Run(t.Context(), 1, func(train.Step) error { return nil }); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
	}
}
