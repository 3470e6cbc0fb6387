package model

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
)

func TestATinyTemperatureAndAClosedModelAreRefused(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{Slots: 3, Training: fullTuning()})
	batch := []lm.Sequence{predicting(text(1, 5), 1)}
	sample := func(temperature float64) error {
		_, err := m.Sample(t.Context(), lm.Request{Context: text(1, 5), Seeds: seeds(1), MaxTokens: 3, Temperature: temperature})
		return err
	}
	tryAll := func(temperature float64) []error {
		_, scoring := m.Score(t.Context(), batch, lm.Policy, temperature)
		_, updating := m.Update(t.Context(), batch, lm.Objective{Temperature: temperature}, 0)
		return []error{sample(temperature), scoring, updating}
	}
	for _, err := range tryAll(1e-50) {
		if !strings.Contains(fmt.Sprint(err), "must be 0 or at least 1e-6") {
			t.Errorf("got %v", err)
		}
	}
	check(t, sample(1e-6))

	m.Close()
	_, valuing := m.Values(t.Context(), batch)
	for _, err := range append(tryAll(1), valuing, m.WarmUpSampling(), m.Save(t.TempDir())) {
		if !errors.Is(err, errClosed) {
			t.Errorf("a closed model gave %v", err)
		}
	}
}
