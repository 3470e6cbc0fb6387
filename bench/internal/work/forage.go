package work

import (
	"context"
	"slices"

	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/rollout"
)

// Prepare loads and compiles what a job needs. Each call of run then does the job once.
func (j Job) Prepare(ctx context.Context) (run func() error, release func(), err error) {
	if j.Name == HeadLoss {
		return j.PrepareLoss(ctx, LossForm{})
	}
	episodes, longest, tokens := j.sizes()
	o := model.Options{Context: longest, Precision: j.Precision, Slots: episodes, MicroBatch: min(tokens, 4096)}
	if j.Name != Decode {
		o.Training = Training()
		o.Training.Reference = j.Name != Backward
	}
	m, release, err := Load(ctx, j.Device, j.Model, o)
	if err != nil {
		return nil, nil, err
	}
	switch prompt := j.Groups[0].Prompt; j.Name {
	case Decode:
		run = func() error { return j.decode(ctx, m, episodes, longest-len(prompt)) }
		err = m.WarmUpSampling()
		if err == nil {
			err = j.decode(ctx, m, episodes, 1) // which caches the prompts
		}
	case Backward:
		likelihood := lm.Objective{Likelihood: true}
		run = func() error {
			_, err := m.Update(ctx, []lm.Sequence{Sequence(prompt[:1], prompt[1:], 0)}, likelihood, 1e-6)
			return err
		}
		err = m.WarmUpTraining(likelihood)
	default:
		run = func() error { return j.step(ctx, m) }
		err = m.WarmUpSampling()
		if err == nil {
			err = m.WarmUpTraining(grpo)
		}
	}
	return run, release, err
}

func (j Job) decode(ctx context.Context, m *model.Model, rows, tokens int) error {
	return rollout.Each(ctx, rows, func(ctx context.Context, i int) error {
		_, err := m.Sample(ctx, lm.Request{Context: j.Groups[i].Prompt, Seeds: []lm.Seed{lm.Seed(i)}, MaxTokens: tokens, Temperature: 1})
		return err
	})
}

var grpo = lm.Objective{OnPolicy: true, ClipLow: 0.2, ClipHigh: 0.2, KL: 0.001, KLEstimator: lm.K3}

// step plays every episode, scores it under the reference, and updates.
func (j Job) step(ctx context.Context, m *model.Model) error {
	size := len(j.Groups[0].Episodes)
	batch := make([]lm.Sequence, len(j.Groups)*size)
	err := rollout.Each(ctx, len(batch), func(ctx context.Context, i int) error {
		group, s := j.Groups[i/size], &batch[i]
		over := make(chan struct{})
		defer close(over)
		s.Tokens = group.Prompt
		for _, turn := range group.Episodes[i%size] {
			r := lm.Request{Context: s.Tokens, Seeds: []lm.Seed{lm.Seed(i)}, MaxTokens: turn.Sampled, Temperature: 1, KeepUntil: over}
			sampled, err := m.Sample(ctx, r)
			if err != nil {
				return err
			}
			longer := Sequence(s.Tokens, sampled[0].Tokens, float32(i%size)-1.5)
			s.Tokens = append(longer.Tokens, turn.Observation...)
			s.Targets = append(s.Targets, longer.Targets...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	reference, err := m.Score(ctx, batch, lm.Reference, 1)
	if err != nil {
		return err
	}
	for i, logProbs := range reference {
		for j, logProb := range logProbs {
			batch[i].Targets[j].ReferenceLogProb = logProb
		}
	}
	_, err = m.Update(ctx, batch, grpo, 1e-6)
	return err
}

// Load opens a device and a model, with the memory plan that train would use.
func Load(ctx context.Context, device, dir string, o model.Options) (m *model.Model, release func(), err error) {
	m, _, release, err = LoadWithPlan(ctx, device, dir, o)
	return m, release, err
}

// LoadWithPlan also returns that plan.
func LoadWithPlan(ctx context.Context, device, dir string, o model.Options) (m *model.Model, plan model.Plan, release func(), err error) {
	checkpoint, err := model.Find(ctx, dir, nil)
	if err != nil {
		return nil, plan, nil, err
	}
	d, err := model.OpenDevice(ctx, model.DeviceOptions{Kind: device})
	if err != nil {
		return nil, plan, nil, err
	}
	pool, err := d.Pool()
	if err != nil {
		return nil, plan, nil, err
	}
	plan, err = model.Fit(pool, model.Tenant{Architecture: checkpoint.Architecture, Options: o, MostSlots: o.Slots}, nil)
	if err != nil {
		return nil, plan, nil, err
	}
	m, err = model.Load(d, checkpoint, plan.Options)
	release = func() {
		m.Close()
		d.Close()
		checkpoint.Close()
	}
	return m, plan, release, err
}

// Training is full tuning with a reference.
func Training() *model.Training {
	return &model.Training{AdamW: kernels.AdamW{Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, MaxGradientNorm: 1, Reference: true}
}

// Seeds returns n different seeds.
func Seeds(n int) (list []lm.Seed) {
	for i := range n {
		list = append(list, lm.Seed(i))
	}
	return list
}

// Sequence trains an action that follows a context.
func Sequence(context, action []int32, advantage float32) lm.Sequence {
	s := lm.Sequence{Tokens: slices.Concat(context, action)}
	for i := range action {
		s.Targets = append(s.Targets, lm.Target{Position: len(context) + i, Weight: 1e-3, Advantage: advantage})
	}
	return s
}
