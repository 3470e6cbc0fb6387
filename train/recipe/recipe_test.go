package recipe_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// guesser answers 0 or 1, by its seed.
func guesser() *scripted.Sampler {
	return &scripted.Sampler{Script: func(c scripted.Cue) string { return fmt.Sprintf("<answer>%d</answer>", c.Seed%2) }}
}

// tasksNamed returns a question for each letter. They share an id, and the answer 1.
func tasksNamed(letters string) (tasks []*rollout.Task) {
	for _, letter := range letters {
		tasks = append(tasks, scripted.Task(string(letter), "1"))
	}
	return tasks
}

func build(t *testing.T, sampler lm.Sampler, tasks []*rollout.Task, sets ...string) (*train.Loop, error) {
	t.Helper()
	return buildOn(t, scripted.Finds("one", "two"), sampler, tasks, sets...)
}

func buildOn(t *testing.T, searcher search.Searcher, sampler lm.Sampler, tasks []*rollout.Task, sets ...string) (*train.Loop, error) {
	t.Helper()
	s := mustLoad(t, "episode.context: 1000\noptimizer.mini_batches: 1\nsteps: 1\nquestions: 1", sets...)
	env := &rollout.Env{
		Protocol: s.Episode, Sampler: sampler, Tokenizer: scripted.Tokenizer{}, Searcher: searcher, Temperature: s.Temperature,
	}
	return s.Loop(t.Context(), env, tasks, nil)
}

// run takes the steps from first on, and returns their groups and updates.
func run(t *testing.T, first int, sampler lm.Sampler, tasks []*rollout.Task, sets ...string) ([]rollout.Group, []scripted.Update) {
	t.Helper()
	loop, err := build(t, sampler, tasks, sets...)
	if err != nil {
		t.Fatal(err)
	}
	learner := &scripted.Learner{}
	loop.Learner = learner
	var groups []rollout.Group
	err = loop.Run(t.Context(), first, func(step train.Step) error {
		groups = append(groups, step.Groups...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return groups, learner.Updates
}

func each(groups []rollout.Group, describe func(rollout.Attempt) any) (text string) {
	for _, a := range slices.Concat(groups...) {
		text += fmt.Sprint(describe(a))
	}
	return text
}

func question(a rollout.Attempt) any { return a.Task.Text }
func guess(a rollout.Attempt) any    { return a.Last.Call.Argument }
func outcome(a rollout.Attempt) any  { return a.Outcome() }

func sorted(letters string) string { return string(slices.Sorted(slices.Values([]byte(letters)))) }

func TestEachEpochVisitsEveryQuestionOnce(t *testing.T) {
	const all = "abcdefg"
	for _, questions := range []int{1, 3, 7, 16} {
		groups, _ := run(t, 1, guesser(), tasksNamed(all), "samples=1", "steps=14", fmt.Sprint("questions=", questions))
		order := each(groups, question)
		if len(order) != 14*questions || order[:7] == order[7:14] {
			t.Errorf("%d a step: the order is %s", questions, order)
		}
		for epoch := range slices.Chunk([]byte(order), len(all)) {
			if sorted(string(epoch)) != all {
				t.Errorf("%d a step: an epoch visits %s", questions, epoch)
			}
		}
	}
}

func TestAStepFollowsFromTheSeedAndItsNumber(t *testing.T) {
	from := func(first int, seed string) string {
		groups, _ := run(t, first, guesser(), tasksNamed("abcdef"), "steps=5", "questions=3", seed)
		return each(groups, func(a rollout.Attempt) any { return fmt.Sprint(a.Task.Text, a.First.Seed, " ") })
	}
	unbroken := from(1, "seed=1")
	for first := 2; first <= 5; first++ {
		if resumed := from(first, "seed=1"); resumed == "" || !strings.HasSuffix(unbroken, resumed) {
			t.Errorf("resumed at step %d, the run plays other episodes", first)
		}
	}
	both := strings.Fields(unbroken + from(1, "seed=2"))
	slices.Sort(both)
	if len(slices.Compact(both)) != 2*5*3*5 {
		t.Error("two episodes of a question share a seed")
	}
}

func TestSearchR1(t *testing.T) {
	sampler := scripted.Says("<think>x</think><search>q</search>", "<answer>1</answer>")
	groups, updates := run(t, 1, sampler, tasksNamed("a"), "samples=2", "temperature=0.7", "reward.format.structure=0.2",
		"loss.clip_high=0.28", "loss.clip_negative=0.1", "loss.dual_clip=3", "loss.entropy=0.01", "loss.kl_estimator=k1+",
		"loss.aggregation.mode=seq-mean-token-sum-norm", "optimizer.learning_rate=0.5")

	a, update := groups[0][1], updates[0]
	const observation = "\n\n<information>Doc 1(Title: A) one\nDoc 2(Title: B) two</information>\n\n"
	if got := scripted.Text(a.First.Observation); got != observation {
		t.Errorf("observed %q, want %q", got, observation)
	}
	if want := []rollout.Part{{Name: "em", Value: 1}, {Name: "format", Value: -0.2}}; !reflect.DeepEqual(a.Reward, want) {
		t.Errorf("reward %v, want %v", a.Reward, want)
	}
	want := lm.Objective{
		OnPolicy: true, Temperature: 0.7, ClipLow: 0.2, ClipHigh: 0.28, ClipNegative: 0.1, DualClip: 3,
		Entropy: 0.01, KL: 0.001, KLEstimator: "k1+", Kind: "clipped", RatioCap: 5, MaxShift: 0.2,
	}
	if update.Objective != want || update.LearningRate != 0.5 {
		t.Errorf("trained by %+v at rate %v", update.Objective, update.LearningRate)
	}
	if target := update.Batch[1].Targets[0]; target.Weight != 0.0005 || target.Advantage != 0 {
		t.Errorf("a target is %+v, want a weight of one over the context and the two episodes, and no advantage", target)
	}
}

func TestShufflingDealsTheSameRewardsToOtherEpisodes(t *testing.T) {
	honest, _ := run(t, 1, guesser(), tasksNamed("abcdefgh"), "questions=8")
	shuffled, _ := run(t, 1, guesser(), tasksNamed("abcdefgh"), "questions=8", "reward.shuffle=true")
	earned, dealt := each(honest, outcome), each(shuffled, outcome)
	if earned != each(honest, guess) || earned != each(shuffled, guess) || dealt == earned || sorted(dealt) != sorted(earned) {
		t.Errorf("guesses %s earned %s; guesses %s were dealt %s", each(honest, guess), earned, each(shuffled, guess), dealt)
	}
}

func TestSupervisedTuningTrainsActionsByLikelihood(t *testing.T) {
	path := filepath.Join(t.TempDir(), "demos.jsonl")
	moves := []rollout.Move{{Action: "<search>q</search>", Hits: scripted.Finds("one").Hits}, {Action: "<answer>1</answer>"}}
	if err := records.Write(path, []rollout.Demonstration{{Question: "a", Turns: moves}}); err != nil {
		t.Fatal(err)
	}
	_, updates := run(t, 1, nil, nil, "recipe="+recipe.Supervised, "data="+path, "temperature=0.7", "loss.correction.level=token",
		"loss.skip_silent_groups=true")
	if got := scripted.Text(scripted.Trained(updates[0].Batch[0])); got != "<search>q</search><answer>1</answer>" {
		t.Errorf("trained %q", got)
	}
	if o := updates[0].Objective; !o.Likelihood || o.Temperature != 1 || o.KL != 0 || o.Entropy != 0 {
		t.Errorf("trained by %+v", o)
	}
}

func TestBadDataIsRefusedWithoutAModel(t *testing.T) {
	tasks := append(tasksNamed("ab"), scripted.Task(strings.Repeat("x", 1000)))
	tasks[2].File, tasks[2].Line = "train.jsonl", 3
	_, err := build(t, nil, tasks)
	expectError(t, err, "train.jsonl:3: the prompt has")
	_, err = build(t, nil, nil)
	expectError(t, err, "no questions")
	_, err = build(t, nil, nil, "recipe=sft")
	expectError(t, err, "no demonstrations")
}

func TestGroupsWithoutSignalAreReplaced(t *testing.T) {
	// Only b is ever answered rightly, and then only sometimes.
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string {
		return fmt.Sprintf("<answer>%d</answer>", int(c.Seed%2)*strings.Count(c.Context, "Question: b"))
	}}
	groups, updates := run(t, 1, sampler, tasksNamed("ab"), "questions=2", "samples=12", "refills=20")
	if len(groups) < 3 || len(updates) != 1 || len(updates[0].Batch) != 24 {
		t.Fatalf("played %d groups, and trained on %v", len(groups), updates)
	}
	for _, group := range groups {
		if group[0].Excluded != (group[0].Task.Text == "a") {
			t.Errorf("a group of %s is left out: %v", group[0].Task.Text, group[0].Excluded)
		}
	}
}
