package model

import (
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/encoder"
	"github.com/forage/forage/model/internal/scan"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

func describedTensor(programs *device.Programs, spec checkpoint.Spec) *device.Buffer {
	return programs.Device.UploadBytes(nil, shapes.Make(dtypes.BFloat16, spec.Dims...))
}

const (
	e5Shapes    = "../cmd/forage/testdata/shapes/e5-base-v2"
	onWikipedia = "retriever.mode=dense retriever.max_tokens=256 retriever.passages=21015324 retriever.encoder=" + e5Shapes
)

// describeRetriever loads that of onWikipedia. Its search fills every shape of batch, and a whole pass.
func describeRetriever(t *testing.T, d *Device) (search func()) {
	const rows, limit = 21015324, 256
	a, err := FindEncoderArchitecture(t.Context(), e5Shapes, nil)
	check(t, err)
	e, err := loadEncoder(d, a, describedTensor, EncoderOptions{MaxTokens: limit})
	check(t, err)
	shape := scan.CodeShapeOf(rows, a.Width(), d.Count(), true)
	zeros := func([]byte) (s, b float32, err error) { return 0, 0, nil }
	table := scan.LoadCodes(t.Context(), d.group.Team(device.Kernels{}), shape, make([]float32, a.Width()), zeros)
	return func() {
		for _, grid := range e.Grids() {
			e.Run(t.Context(), slices.Repeat([]encoder.Text{{Tokens: make([]int32, grid.Room)}}, grid.Texts))
		}
		scan.WarmUp(table, a.Width())
	}
}

func loadDescribed(t *testing.T, d *Device, tenant Tenant) *Model {
	endless := find(t, fixture("qwen2"))
	endless.EndTokens = nil // a described device samples only zeros
	m, err := load(d, endless, transformer.New(tenant.config, tenant.config.Vocabulary-1), describedTensor, tenant.Options)
	check(t, err)
	t.Cleanup(m.Close)
	return m
}

// describeStep loads a model and any helper or teacher, which has no slots, on GPUs that are only described, warms them up,
// and takes a step with every slot and micro-batch full. It hands record each call, and its phase.
func describeStep(t *testing.T, pool Pool, tenants []Tenant, record func(phase string, call device.Launch)) {
	describeStepBeside(t, pool, tenants, nil, record)
}

// describeStepBeside first loads a retriever, unless that is nil. It searches once alone, and then whenever the model samples.
func describeStepBeside(
	t *testing.T, pool Pool, tenants []Tenant, retriever func(*Device) (search func()), record func(phase string, call device.Launch),
) {
	phase, devices := "loading", max(pool.Devices, 1)
	d := &Device{deterministic: pool.Deterministic, group: device.Describe(devices, func(call device.Launch) {
		if phase == "backward" && (call.Name == "gradient norm" || call.Name == "optimiser step") {
			record("step", call)
		} else {
			record(phase, call)
		}
	})}
	d.group[0].Name = pool.Name
	search := func() {}
	if retriever != nil {
		search = retriever(d)
		phase = "searching"
		search()
		phase = "loading"
	}
	var models, teachers []*Model
	for _, tenant := range tenants {
		if tenant.Slots == 0 && tenant.Training == nil {
			teachers = append(teachers, loadDescribed(t, d, tenant))
		} else {
			models = append(models, loadDescribed(t, d, tenant))
		}
	}
	m, o := models[0], tenants[0].Options
	objective := lm.Objective{Entropy: 0.001, KL: 0.001, KLEstimator: lm.K3}

	sample := func() {
		phase = "sampling"
		for _, m := range models {
			context := slices.Repeat([]int32{1}, min(m.options.Context-m.options.DecodeChunk, 4096))
			r := lm.Request{Context: context, Seeds: make([]lm.Seed, m.options.Slots), MaxTokens: m.options.DecodeChunk}
			_, err := m.engines[0].Sample(t.Context(), r, lm.Policy)
			check(t, err)
		}
		search()
	}
	sample() // while nothing is offloaded

	phase = "warm-up"
	for _, teacher := range teachers {
		check(t, teacher.WarmUpScoring())
	}
	for _, m := range models {
		check(t, m.WarmUpSampling())
	}
	check(t, m.WarmUpTraining(objective))

	// Two micro-batches, since the gradient is whole only once the first is done.
	var batch []lm.Sequence
	for i := range 2 * devices * (o.MicroBatch / o.Context) {
		batch = append(batch, predicting(slices.Repeat([]int32{int32(i)}, o.Context), max(o.Context-1024, 1)))
	}
	sample()
	phase = "scoring"
	score(t, m, lm.Policy, 1, batch...)
	for _, teacher := range teachers {
		score(t, teacher, lm.Policy, 1, batch...)
	}
	if m.reference != nil {
		score(t, m, lm.Reference, 1, batch...)
	}
	if m.critic != nil {
		_, err := m.Values(t.Context(), batch)
		check(t, err)
		phase = "backward"
		_, err = m.UpdateValues(t.Context(), batch, 0.5, 1e-6)
		check(t, err)
	}
	phase = "backward"
	_, err := m.Update(t.Context(), batch, objective, 1e-6)
	check(t, err)
}
