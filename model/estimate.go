package model

import (
	"slices"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/cards"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/rates"
	"github.com/forage/forage/model/lm"
)

// StepWork is what a step asks of a model. Its token ids matter only in being equal or not, and its targets only by their positions.
type StepWork struct {
	// Sampled holds waves of episodes, each of which starts when the one before has ended. A run of consecutive targets is one turn.
	Sampled [][]lm.Sequence
	// Scored holds the batch of each pass that scores, under the policy, the reference or the critic.
	Scored [][]lm.Sequence
	// Updates holds the batch of each update, of the policy or the critic.
	Updates [][]lm.Sequence
}

// StepSeconds is the time of a step, by phase.
type StepSeconds struct {
	Decode  float64 `json:"decode"`
	Prefill float64 `json:"prefill"`
	Score   float64 `json:"score"`
	Update  float64 `json:"update"`
}

// Estimate works out how long a step will take in a pool. It takes the work through the sampler's scheduler and the learner's
// packing, and divides what they would compute by the device's rates. It also says where those came from.
//
// A GPU's rates are guesses, and d may be nil. A CPU's are measured on d, which takes about five seconds the first time.
func Estimate(d *Device, pool Pool, t Tenant, work StepWork) (seconds StepSeconds, source string, err error) {
	if _, err := t.settle(t.config, pool); err != nil {
		return seconds, "", err
	}
	if !pool.IsGPU {
		pool.Devices = 1 // since virtual devices share the cores
	}
	c := costs{footprint: newFootprint(t, pool)}
	if c.Rates, source, err = ratesOf(d, pool, c.dtype, c.engine.Kernels); err != nil {
		return seconds, "", err
	}
	return c.step(work), source, nil
}

// ratesOf also says where they came from.
func ratesOf(d *Device, pool Pool, dtype dtypes.DType, k device.Kernels) (_ rates.Rates, source string, err error) {
	if pool.IsGPU {
		card := cards.Like(pool.Name, pool.Bytes)
		return rates.Of(card, dtype == dtypes.BFloat16, k.CuDNN), "rates guessed for the " + card.Title, nil
	}
	source = "rates measured on this CPU"
	key := [2]any{dtype, k}
	if known, isKnown := d.rates.Load(key); isKnown {
		return known.(rates.Rates), source, nil
	}
	measured, err := rates.MeasureCPU(d.group[0], k, dtype)
	if err == nil {
		d.rates.Store(key, measured)
	}
	return measured, source, err
}

func (c costs) step(work StepWork) (seconds StepSeconds) {
	var waves [][]lm.Sequence
	for _, wave := range work.Sampled {
		firstDevices := wave[:(len(wave)+int(c.devices)-1)/int(c.devices)]
		waves = append(waves, c.withinContext(firstDevices))
	}
	sampling := engine.Count(c.engine, c.isGPU, waves)
	seconds.Decode, seconds.Prefill = c.decode(sampling), c.prefill(sampling)

	count := func(batch []lm.Sequence) learner.Work {
		return learner.Count(c.learner, c.isGPU, int(c.devices), c.withinContext(batch))
	}
	for _, batch := range work.Scored {
		seconds.Score += c.score(count(batch))
	}
	for _, batch := range work.Updates {
		seconds.Update += c.train(count(batch))
	}
	if len(work.Updates) > 0 {
		seconds.Update += c.offloadIdle()
	}
	return seconds
}

// withinContext drops the targets that the context has no room for.
func (c costs) withinContext(batch []lm.Sequence) []lm.Sequence {
	batch = slices.Clone(batch)
	for i, s := range batch {
		if first := slices.IndexFunc(s.Targets, func(t lm.Target) bool { return t.Position >= c.Context }); first >= 0 {
			batch[i].Targets = s.Targets[:first]
		}
	}
	return batch
}
