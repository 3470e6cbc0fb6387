package model

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/lm"
)

// candidates is a step of SLATE: several continuations of each of two histories.
func candidates() (batch []lm.Sequence) {
	for i := range uint64(10) {
		history := text(i/5, 40+int(i/5)*30)
		batch = append(batch, predicting(slices.Concat(history, text(10+i, 9)), len(history)))
		for j := range batch[i].Targets {
			batch[i].Targets[j].Advantage = float32(i%5) - 1.5
		}
	}
	return batch
}

func TestGradientsDoNotDependOnTheDevices(t *testing.T) {
	want := readExpected(t, "qwen3")
	onPolicy := lm.Objective{OnPolicy: true}
	for name, training := range map[string]func() *Training{"full": fullTuning, "lora": loraTuning} {
		var alone map[string]named
		for _, count := range []int{1, 2, 4} {
			t.Run(fmt.Sprint(name, " on ", count), func(t *testing.T) {
				m := openOn(t, testDevices(t, count, false), fixture("qwen3"), Options{Training: withCritic(training())})
				// An adapter and a value head start at 0, and so do the gradients behind them.
				returns := candidates()
				for i := range returns {
					returns[i].Targets[0].Return = 1
				}
				update(t, m, want, 1e-2)
				updateValues(t, m, expected{Batch: returns, Clip: 10})
				updateValues(t, m, expected{Batch: returns, Clip: 10})
				got := map[string]named{"PPO's critic": valueGradients(t, m, returns, 10)}
				got["GRPO and PPO"], _ = gradients(t, m, want.Batch, want.Objective)
				got["SLATE"], _ = gradients(t, m, candidates(), onPolicy)
				got["one row, so idle devices"], _ = gradients(t, m, candidates()[:1], onPolicy)
				if count == 1 {
					alone = got
				}
				for what := range got {
					t.Log(what)
					assertTensorsClose(t, got[what], alone[what], 1e-4)
				}
			})
		}
	}
}

// Three devices divide no part evenly.
func TestSeveralDevicesMatchPyTorch(t *testing.T) {
	want, d := readExpected(t, "qwen2"), testDevices(t, 3, false)
	check(t, d.Test())
	m := openOn(t, d, fixture("qwen2"), Options{Training: fullTuning()})
	assertClose(t, "log-probabilities", score(t, m, lm.Policy, 1, want.everyToken()...), slices.Concat(want.LogProbs...), 1e-4)
	got, _ := gradients(t, m, want.Batch, want.Objective)
	assertTensorsClose(t, got, want.stored(t, m.policy[0].Trained(), "gradient."), 1e-4)
}

func TestTheOptimisersBytesFallWithTheDevices(t *testing.T) {
	for _, precision := range []string{"float32", "bfloat16"} {
		var alone int64
		for _, count := range []int{1, 2, 4} {
			d := testDevices(t, count, false)
			held := func(training *Training) int64 {
				before := d.group[count-1].Usage().Bytes
				openOn(t, d, fixture("qwen3"), Options{Precision: precision, Training: training})
				return d.group[count-1].Usage().Bytes - before
			}
			bytes := held(&Training{}) - held(nil)
			t.Logf("%s on %d: %d bytes", precision, count, bytes)
			if count == 1 {
				alone = bytes
			}
			if off := bytes*int64(count) - alone; alone < 1<<16 || max(off, -off) > alone/1000 {
				t.Errorf("each of %d devices holds %d bytes, and one alone %d", count, bytes, alone)
			}
		}
	}
}

func TestACheckpointResumesOnAnyNumberOfDevices(t *testing.T) {
	want := readExpected(t, "qwen3")
	for _, c := range []struct {
		from, to  int
		precision string
		tolerance float64
	}{{4, 1, "float32", 1e-4}, {1, 4, "float32", 1e-4}, {3, 1, "bfloat16", 1e-2}} {
		o := Options{Precision: c.precision, Training: withCritic(fullTuning())}
		saved := openOn(t, testDevices(t, c.from, false), fixture("qwen3"), o)
		update(t, saved, want, 1e-2)
		valued := lm.Sequence{Tokens: text(2, 9), Targets: []lm.Target{{Position: 4, Weight: 1, Return: 1}}}
		updateValues(t, saved, expected{Batch: []lm.Sequence{valued}, Clip: 1})
		o.Training = withCritic(fullTuning())
		o.Training.Resume = t.TempDir()
		check(t, saved.Save(o.Training.Resume))
		resumed := openOn(t, testDevices(t, c.to, false), fixture("qwen3"), o)
		if !reflect.DeepEqual(masters(resumed), masters(saved)) || !reflect.DeepEqual(criticMasters(resumed), criticMasters(saved)) {
			t.Errorf("%+v: the weights changed on the way", c)
		}
		update(t, saved, want, 1e-2)
		update(t, resumed, want, 1e-2)
		assertTensorsClose(t, masters(resumed), masters(saved), c.tolerance)
	}
}

func TestEveryDeviceSamplesTheUpdatedWeightsAndKeepsItsTrees(t *testing.T) {
	m := openOn(t, testDevices(t, 2, false), fixture("qwen3"), Options{Slots: 2, Training: fullTuning()})
	update(t, m, readExpected(t, "qwen3"), 1e-2)
	for _, tree := range []uint64{2, 2, 4, 4, 2, 4} {
		r := lm.Request{Context: text(tree, 41), Tree: lm.Seed(tree), Seeds: seeds(1), MaxTokens: 6, Temperature: 1}
		c := sample(t, m, r)[0]
		assertClose(t, "sampled", c.LogProbs, score(t, m, lm.Policy, 1, predicting(slices.Concat(r.Context, c.Tokens), 41)), 1e-4)
	}
	for rank, e := range m.engines {
		if prefilled, _ := e.Tokens(); prefilled != 40 {
			t.Errorf("device %d prefilled %d tokens, want one prompt, once", rank, prefilled)
		}
	}
}

func TestWholeGradientsAreExchangedOnceAnUpdate(t *testing.T) {
	var batch []lm.Sequence
	for i := range uint64(6) { // three micro-batches for each device
		batch = append(batch, predicting(text(i, 120), 100))
	}
	objective := lm.Objective{OnPolicy: true}
	want, _ := gradients(t, open(t, fixture("qwen3"), Options{Training: fullTuning()}), batch, objective)
	m := openOn(t, testDevices(t, 2, false), fixture("qwen3"), Options{WholeGradients: true, Training: fullTuning()})
	got, _ := gradients(t, m, batch, objective)
	assertTensorsClose(t, got, want, 1e-4)

	for pool, isWhole := range map[Pool]bool{
		{Bytes: 75 << 30}:                      true,
		{Bytes: 36 << 30}:                      false,
		{Bytes: 75 << 30, Deterministic: true}: false,
	} {
		pool.IsGPU, pool.Devices = true, 2
		plan, err := Fit(pool, trained(Training{}), nil)
		check(t, err)
		exchanges := 0
		describeStep(t, pool, []Tenant{{Architecture: qwen3B, Options: plan.Options}}, func(phase string, call device.Launch) {
			if phase == "backward" && call.Name == "sum gradients" {
				exchanges++
			}
		})
		const parts = 36 + 2 // with the embedding and the last norm
		if plan.Options.WholeGradients != isWhole || (exchanges == parts) != isWhole {
			t.Errorf("in %+v, the plan is %+v, and the parts were exchanged %d times", pool, plan.Options, exchanges)
		}
	}
}
