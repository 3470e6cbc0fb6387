package run_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
)

func TestAnInterruptedRunIsSavedAndResumesAsIfUnbroken(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b := newBench(t, &script{}, run.Observer{Step: func(p run.Progress, _ train.Step) error {
		if p.Step == 3 {
			interrupt()
		}
		return nil
	}})
	if err := b.start(ctx, "broken", "steps=6 save.every=2"); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	b.wantCheckpoints("broken", 2, 3)
	check(t, b.start(t.Context(), "broken", "steps=6"))
	b.wantSaid("Resuming after step 3.")
	check(t, b.start(t.Context(), "unbroken", "steps=6 save.every=2"))
	if got, want := b.log("broken"), b.log("unbroken"); len(want) != 6 || !reflect.DeepEqual(got, want) {
		t.Errorf("the log is\n%v\nwant\n%v", got, want)
	}
}

func TestResumingPassesOverADamagedCheckpoint(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=4 save.every=2"))
	want := b.log("a")
	check(t, os.WriteFile(b.path("a/checkpoints/step-000004/weights"), nil, 0o644))
	_, err := b.Resume(t.Context(), b.path("a"))
	check(t, err)
	b.wantSaid("Resuming after step 2.")
	if got := b.log("a"); !reflect.DeepEqual(got, want) {
		t.Errorf("the log is\n%v\nwant\n%v", got, want)
	}
}

func TestResumingRefusesOtherSettingsAndOtherData(t *testing.T) {
	m := &script{}
	b := newBench(t, m)
	check(t, b.start(t.Context(), "a", "steps=2"))
	wantError(t, b.start(t.Context(), "a", "steps=3 loss.kl=0.5"), `loss.kl was "0.001", and is now "0.5"`)
	m.dataHash = "edited"
	wantError(t, b.start(t.Context(), "a", "steps=3"), "data has changed")
	last, err := b.Resume(t.Context(), b.path("a"))
	check(t, err)
	b.wantSaid("has already taken 2 steps")
	if last["step"] != 2 {
		t.Errorf("a finished run gave the metrics %v", last)
	}
}

func TestASecondModelMayMoveButNotChange(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=1 chat.model=here/judge"))
	check(t, b.start(t.Context(), "a", "steps=2 chat.model=there/judge"))
	wantError(t, b.start(t.Context(), "a", "steps=3 chat.model=there/other"), "there/other differs from here/judge")
}

func TestAForkHasItsParentsPastAndItsOwnSettings(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=4 save.every=2"))
	fork := func(sets string) error {
		_, err := b.Fork(t.Context(), b.path("a@2"), b.path("b"), b.sets(sets)...)
		return err
	}
	wantError(t, fork("lora.rank=4"), "a fork keeps its recipe and its adapter")
	wantError(t, fork("steps=2"), "has already taken 2 steps")
	wantError(t, fork("model=other"), "is not the model that")
	check(t, fork("steps=3 optimizer.learning_rate=0.5"))
	// The scripted gradient norm counts the updates, so it shows which weights were loaded.
	parent, child := b.log("a"), b.log("b")
	if len(parent) != 4 || !reflect.DeepEqual(child[:2], parent[:2]) || child[2]["learning_rate"] != 0.5 || child[2]["gradient_norm"] != 3 {
		t.Errorf("the fork's log is\n%v\nand its parent's\n%v", child, parent)
	}
}

func TestNoFolderIsMadeUntilTheModelsAreLoaded(t *testing.T) {
	b := newBench(t, &script{loadErr: errors.New("no memory")})
	wantError(t, b.start(t.Context(), "a", "steps=2"), "no memory")
	if _, err := os.Stat(b.path("a")); err == nil {
		t.Error("it left a folder")
	}
}

func TestABudgetEndsARunAndCountsAcrossResuming(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=9 token_budget=250"))
	b.wantCheckpoints("a", 3)
	check(t, b.start(t.Context(), "a", ""))
	b.wantSaid("has spent its budget of 250")
	check(t, b.start(t.Context(), "a", "token_budget=500"))
	b.wantCheckpoints("a", 3, 5)
}

func TestTheBestCheckpointIsChosenByHeldOutScores(t *testing.T) {
	peaksAtFour := func(updates int) (float64, error) { return 1 - math.Abs(float64(updates-4))/10, nil }
	b := newBench(t, &script{heldOut: peaksAtFour})
	check(t, b.start(t.Context(), "a", "steps=9 eval.every=2 save.every=3 save.keep=1"))
	b.wantCheckpoints("a", 4, 9)
	b.wantSaid("The best checkpoint is that of step 4")
	for i, metrics := range b.log("a") {
		if _, isScored := metrics["eval/em"]; isScored != (i%2 == 1 || i == 8) {
			t.Errorf("step %d has %v", i+1, metrics)
		}
	}
}

func TestAFailedEvaluationLosesNoStep(t *testing.T) {
	b := newBench(t, &script{heldOut: func(int) (float64, error) { return 0, errors.New("the retriever is down") }})
	wantError(t, b.start(t.Context(), "a", "steps=9 eval.every=2"), "evaluating: the retriever is down")
	b.wantCheckpoints("a", 2)
	if c, err := b.folder("a").Find("last"); err != nil || c.Score != nil || len(b.log("a")) != 2 {
		t.Errorf("the checkpoint is %+v (%v)", c, err)
	}
}

func TestACollapseIsRolledBackAndThenStopsTheRun(t *testing.T) {
	collapses := func(step int) (float64, error) {
		if step <= 19 {
			return 1, nil
		}
		return 0, nil
	}
	b := newBench(t, &script{isSilent: true, reward: collapses})
	err := b.start(t.Context(), "a", "steps=40 save.every=2 save.keep=1 reward.em=1e-9 "+
		"guard.action=rollback guard.window=2 guard.rollbacks=1 guard.silent_steps=0 guard.min_entropy=0 guard.max_gap=0")
	wantError(t, err, "stopped the run at step 21, after 1 rollbacks: reward has fallen from 1 to")
	alarms, err := b.folder("a").Alarms()
	check(t, err)
	log := b.log("a")
	if len(alarms) != 2 || *alarms[0].BackTo != 18 || len(log) != 21 || log[18]["learning_rate"] != log[17]["learning_rate"]/2 {
		t.Errorf("got the alarms %+v and the log %v", alarms, log)
	}
}

func TestWeightsThatCannotBeSampledAreNotSaved(t *testing.T) {
	breaksAtFour := func(step int) (float64, error) {
		if step == 4 {
			return 0, lm.ErrNotFinite
		}
		return 0, nil
	}
	b := newBench(t, &script{reward: breaksAtFour})
	wantError(t, b.start(t.Context(), "a", "steps=9 save.every=2"), "a guard stopped the run at step 4")
	b.wantCheckpoints("a", 2)
}

func TestARunWithoutSignalSaysSo(t *testing.T) {
	b := newBench(t, &script{isSilent: true})
	check(t, b.start(t.Context(), "a", "steps=2 questions=1 loss.skip_silent_groups=true"))
	b.wantSaid("no group had any signal")
}

func TestObserversFollowARunAndCanEndIt(t *testing.T) {
	var seen []string
	see := func(format string, args ...any) { seen = append(seen, fmt.Sprintf(format, args...)) }
	b := newBench(t, &script{}, run.Observer{
		Begin: func(p run.Progress, log []train.Metrics) { see("begin %d of %d, after %d", p.Step, p.Steps, len(log)) },
		Step: func(p run.Progress, step train.Step) error {
			see("step %d at %v, %d tokens", step.Number, step.LearningRate, p.SampledTokens)
			if p.Step == 2 {
				return errors.New("enough")
			}
			return nil
		},
		End: func(p run.Progress, log []train.Metrics, err error) {
			see("end %d, after %d: %v", p.Step, len(log), err)
		},
	})
	wantError(t, b.start(t.Context(), "a", "steps=3"), "enough")
	check(t, b.start(t.Context(), "a", ""))
	want := []string{
		"begin 0 of 3, after 0", "step 1 at 1e-06, 100 tokens", "step 2 at 1e-06, 200 tokens", "end 2, after 2: enough",
		"begin 2 of 3, after 2", "step 3 at 1e-06, 300 tokens", "end 3, after 3: <nil>",
	}
	if !slices.Equal(seen, want) {
		t.Errorf("it saw %q", seen)
	}
}

func TestTheFirstLinesShowWhatDiffersFromTheMethodsDefaults(t *testing.T) {
	b := newBench(t, &script{})
	const secret = "reward.url=http://me:secret@localhost/r?key=secret "
	check(t, b.start(t.Context(), "a", secret+`recipe=s3-r1 reward.recall=0 steps=1 samples=5 episode.system="a\nb"`))
	const want = `Settings that differ from the defaults of s3-r1:
  data=[d]
  episode.system="a\nb"
  model=m
  optimizer.warm_up=0  (default: 0.285)
  questions=2  (default: 3)
  reward.recall=0  (default: 0.5)
  reward.url=http://…@localhost/r?…
  steps=1  (default: 50)
step   1  reward`
	if !strings.HasPrefix(b.said.String(), want) {
		t.Errorf("it said:\n%s", b.said)
	}
}

func TestARunWithNoSoundCheckpointIsRefusedAndUnchanged(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=4 save.every=2"))
	for _, step := range []string{"2", "4"} {
		check(t, os.Remove(b.path("a/checkpoints/step-00000"+step+"/optimizer")))
	}
	before := b.files("a")
	wantError(t, b.start(t.Context(), "a", "steps=6"), "--model "+b.path("a@4")+" --out NEW")
	if after := b.files("a"); !reflect.DeepEqual(after, before) {
		t.Errorf("it held %q, and now holds %q", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
	for _, step := range []string{"2", "4"} {
		check(t, os.Remove(b.path("a/checkpoints/step-00000"+step+"/weights")))
	}
	wantError(t, b.start(t.Context(), "a", "steps=6"), "or start again")
}

func TestStepsThatAreUndoneForWantOfACheckpointAreKept(t *testing.T) {
	for name, lost := range map[string]string{"all": "checkpoints", "the last": "checkpoints/step-000004/optimizer"} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, &script{})
			check(t, b.start(t.Context(), "a", "steps=4 save.every=2"))
			before := b.files("a")
			check(t, os.RemoveAll(b.path("a/"+lost)))
			check(t, b.start(t.Context(), "a", "steps=3"))
			kept := slices.Collect(maps.Values(b.files("a/abandoned")))
			for _, file := range []string{"metrics.jsonl", "rollouts/step-000004.jsonl.gz"} {
				if !slices.Contains(kept, before[file]) {
					t.Errorf("%s is lost", file)
				}
			}
		})
	}
}

func TestAForkAfterRollbacksTrainsAtTheRateThatItIsGiven(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=2 optimizer.learning_rate=0.4"))
	for range 2 {
		check(t, b.folder("a").AppendAlarm(rundir.Alarm{Step: 2, BackTo: new(1)}))
	}
	for sets, want := range map[string]float64{"loss.kl=0": 0.1, "optimizer.learning_rate=0.4": 0.4, "optimizer.learning_rate=0.3": 0.3} {
		_, err := b.Fork(t.Context(), b.path("a"), b.path(sets), b.sets("steps=3 "+sets)...)
		check(t, err)
		check(t, b.start(t.Context(), sets, "steps=4"))
		if log := b.log(sets); log[2]["learning_rate"] != want || log[3]["learning_rate"] != want {
			t.Errorf("with %s, the fork trained at %v and then %v", sets, log[2]["learning_rate"], log[3]["learning_rate"])
		}
	}
	b.wantSaid("lowered the learning rate from 0.4 to 0.1")

	edited := strings.Replace(b.files("a")["config.yaml"], "learning_rate: 0.4", "learning_rate: 0.2", 1)
	check(t, os.WriteFile(b.path("a/config.yaml"), []byte(edited), 0o644))
	_, err := b.Fork(t.Context(), b.path("a"), b.path("edited"), recipe.Set("steps", 3))
	check(t, err)
	if rate := b.log("edited")[2]["learning_rate"]; rate != 0.2 {
		t.Errorf("with a rate written into its parent's config, the fork trained at %v", rate)
	}
}

func TestALongerRunSaysHowToKeepItsWarmUp(t *testing.T) {
	b := newBench(t, &script{})
	for _, name := range []string{"stretched", "kept"} {
		check(t, b.start(t.Context(), name, "steps=4 optimizer.warm_up=0.5 optimizer.learning_rate=1"))
	}
	check(t, b.start(t.Context(), "stretched", "steps=20 optimizer.warm_up=0.5"))
	b.wantSaid("now takes 10 steps, where it took 2, since the run has 20 steps. To keep it as it was, add --set optimizer.warm_up=0.1\n")
	check(t, b.start(t.Context(), "kept", "steps=20 optimizer.warm_up=0.1"))
	if stretched, kept := b.log("stretched")[4]["learning_rate"], b.log("kept")[4]["learning_rate"]; stretched != 0.5 || kept != 1 {
		t.Errorf("step 5 has the rates %v and %v", stretched, kept)
	}
}

func TestWhatIsUnfitToStartMayStillBeResumed(t *testing.T) {
	m := &script{}
	b := newBench(t, m)
	check(t, b.start(t.Context(), "a", "steps=1"))
	m.unfit = errors.New("unfit")
	check(t, b.start(t.Context(), "a", "steps=2"))
	wantError(t, b.start(t.Context(), "b", "steps=2"), "unfit")
	_, err := b.Fork(t.Context(), b.path("a"), b.path("b"), b.sets("steps=3")...)
	wantError(t, err, "unfit")
}

func TestResumingUndoesNoCheckpointThatAnotherRunStartsFrom(t *testing.T) {
	b := newBench(t, &script{})
	check(t, b.start(t.Context(), "a", "steps=4 save.every=2"))
	check(t, rundir.Pin(b.path("a/checkpoints/step-000004")))
	check(t, os.Remove(b.path("a/checkpoints/step-000004/optimizer")))
	before := b.files("a")
	wantError(t, b.start(t.Context(), "a", "steps=6"), "--fork "+b.path("a@2"))
	if !reflect.DeepEqual(b.files("a"), before) {
		t.Error("the run has changed")
	}
}

func TestAForkTakesNoFileThatOnlyHasTheNameOfOneThatIsGone(t *testing.T) {
	m := &script{}
	b := newBench(t, m)
	check(t, b.start(t.Context(), "a", "steps=1 data="+b.path("gone/train.jsonl")))
	check(t, os.WriteFile(b.path("train.jsonl"), nil, 0o644))
	fork := func(dir string, overrides ...recipe.Override) error {
		_, err := b.Fork(t.Context(), b.path("a"), b.path(dir), append(overrides, recipe.Set("steps", 2))...)
		return err
	}
	check(t, fork("same"))
	m.dataHash = "other"
	wantError(t, fork("other"), "name it with --set data=PATH")
	check(t, fork("other", recipe.Set("data", b.path("train.jsonl"))))
}
