package run_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}

// A script is a run.Machine with a scripted model, whose only weight is the number of its updates.
type script struct {
	dataHash string
	loadErr  error
	unfit    error
	reward   func(step int) (float64, error) // is added to each episode's
	heldOut  func(updates int) (float64, error)
	isSilent bool // every episode gives the same answer

	open int // setups that are not closed yet
}

// tokensAStep is what each step reports as sampled.
const tokensAStep = 100

func (*script) Settings(overrides ...recipe.Override) (recipe.Settings, error) {
	return recipe.Load(false, overrides...)
}

func (m *script) Open(ctx context.Context, s recipe.Settings) (*run.Setup, error) {
	answer := func(c scripted.Cue) string {
		if m.isSilent {
			return "<answer>1</answer>"
		}
		return fmt.Sprintf("<answer>%d</answer>", c.Seed%2)
	}
	env := scripted.Env(&scripted.Sampler{Script: answer}, scripted.Finds())
	in, err := s.Prepare(ctx, env, []*rollout.Task{scripted.Task("a", "1"), scripted.Task("b", "0"), scripted.Task("c", "1")})
	if err != nil {
		return nil, err
	}
	var second *run.Input
	if s.Chat.Model != "" {
		second = &run.Input{Name: s.Chat.Model, SHA256: filepath.Base(s.Chat.Model)}
	}
	m.open++
	return &run.Setup{
		Settings: s,
		Manifest: run.Manifest{
			Model: run.Input{Name: "model", SHA256: s.Model}, Data: []run.Input{{Name: "data", SHA256: m.dataHash}}, Chat: second,
		},
		Unfit: m.unfit,
		Load:  func(_ context.Context, checkpoint string) (*run.Models, error) { return m.load(in, env, checkpoint) },
		Close: func() { m.open-- },
	}, nil
}

func (m *script) load(in recipe.Inputs, env *rollout.Env, checkpoint string) (*run.Models, error) {
	if m.loadErr != nil {
		return nil, m.loadErr
	}
	learner := &scripted.Learner{}
	if checkpoint != "" {
		weights, err := os.ReadFile(filepath.Join(checkpoint, "weights"))
		if err != nil {
			return nil, err
		}
		learner.Updates = make([]scripted.Update, len(weights))
	}
	loop, err := in.NewLoop(recipe.Wiring{Env: env, Learner: learner, Helpers: &recipe.Helpers{Reward: m.addReward}})
	if err != nil {
		return nil, err
	}
	loop.Report = func(step *train.Step) { step.SampledTokens = tokensAStep }
	save := func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "optimizer"), nil, 0o644); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "weights"), make([]byte, len(learner.Updates)), 0o644)
	}
	var evaluate func(context.Context, eval.Job) (eval.Result, error)
	if m.heldOut != nil {
		evaluate = func(context.Context, eval.Job) (r eval.Result, err error) {
			r.EM, err = m.heldOut(len(learner.Updates))
			return r, err
		}
	}
	return &run.Models{Loop: loop, Save: save, Evaluate: evaluate}, nil
}

func (m *script) addReward(_ context.Context, step int, group rollout.Group) error {
	if m.reward == nil {
		return nil
	}
	value, err := m.reward(step)
	for i := range group {
		group[i].Reward = append(group[i].Reward, rollout.Part{Name: "script", Value: value})
	}
	return err
}

// A bench is a trainer on a script, and all that it has printed.
type bench struct {
	run.Trainer
	t    *testing.T
	dir  string
	said *strings.Builder
}

func newBench(t *testing.T, m *script, observers ...run.Observer) bench {
	t.Parallel()
	t.Cleanup(func() {
		if m.open != 0 {
			t.Errorf("%d setups were not closed", m.open)
		}
	})
	said := &strings.Builder{}
	return bench{run.Trainer{Machine: m, Observers: append(observers, run.Print(said))}, t, t.TempDir(), said}
}

func (b bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b bench) sets(text string) []recipe.Override {
	overrides, err := recipe.ParseArgs(strings.Fields(text))
	check(b.t, err)
	return overrides
}

func (b bench) start(ctx context.Context, name, sets string) error {
	_, err := b.StartOrResume(ctx, b.path(name), b.sets("model=m data=d questions=2 samples=4 optimizer.warm_up=0 "+sets)...)
	return err
}

func (b bench) folder(name string) *rundir.Run {
	folder, err := rundir.Open(b.path(name))
	check(b.t, err)
	return folder
}

// files returns the contents of all that lie under a folder, by their paths there.
func (b bench) files(name string) map[string]string {
	contents, folder := map[string]string{}, os.DirFS(b.path(name))
	check(b.t, fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(folder, path)
		contents[path] = string(text)
		return err
	}))
	return contents
}

// log leaves out the timings.
func (b bench) log(name string) []map[string]float64 {
	log, err := b.folder(name).Metrics()
	check(b.t, err)
	for _, metrics := range log {
		maps.DeleteFunc(metrics, func(key string, _ float64) bool { return strings.HasPrefix(key, "seconds/") })
	}
	return log
}

func (b bench) wantCheckpoints(name string, want ...int) {
	b.t.Helper()
	checkpoints, err := b.folder(name).Checkpoints()
	check(b.t, err)
	var steps []int
	for _, c := range checkpoints {
		steps = append(steps, c.Step)
	}
	if !slices.Equal(steps, want) {
		b.t.Errorf("%s has the checkpoints %v, want %v", name, steps, want)
	}
}

func (b bench) wantSaid(part string) {
	b.t.Helper()
	if !strings.Contains(b.said.String(), part) {
		b.t.Errorf("it did not say %q:\n%s", part, b.said)
	}
}
