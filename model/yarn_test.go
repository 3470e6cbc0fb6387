package model

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/lm"
)

// unstretched returns the fixture as it was before its context of 32 was stretched 8 times.
func unstretched(t *testing.T) string {
	dir := edited(t, fixture("yarn"), `"yarn"`, `"default"`)
	return edited(t, dir, `"max_position_embeddings": 256`, `"max_position_embeddings": 32`)
}

func TestYaRNThatIsSwitchedOnStaysWithWhatIsSaved(t *testing.T) {
	want, d := readExpected(t, "yarn"), testDevice(t, false)
	c, err := Finder{YaRN: 8}.Find(t.Context(), unstretched(t))
	check(t, err)
	defer c.Close()
	for name, training := range map[string]*Training{"full": fullTuning(), "LoRA": loraTuning()} {
		m, err := Load(d, c, Options{Context: 128, Precision: "float32", Training: training})
		check(t, err)
		defer m.Close()
		assertClose(t, name, score(t, m, lm.Reference, 1, want.everyToken()...), slices.Concat(want.LogProbs...), 1e-4)

		saved, exported := t.TempDir(), t.TempDir()
		check(t, m.SavePolicy(saved))
		check(t, Export(t.Context(), d, find(t, saved), exported, "float32"))
		copies := []string{saved, exported}
		if training.LoRARank > 0 {
			copies = append(copies, t.TempDir())
			check(t, ExportAdapter(find(t, saved), copies[2]))
		}
		for _, dir := range copies {
			got := score(t, open(t, dir, Options{}), lm.Policy, 1, want.everyToken()...)
			assertClose(t, name+", opened again", got, slices.Concat(want.LogProbs...), 1e-4)
			if a, err := (Finder{YaRN: 8}).Architecture(t.Context(), dir); err != nil || a.MaxContext() != 256 {
				t.Errorf("%s: the context is %d (%v)", name, a.MaxContext(), err)
			}
			if _, err := (Finder{YaRN: 2}).Architecture(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "already scaled") {
				t.Errorf("%s: another factor gave %v", name, err)
			}
		}
	}
}

func TestAnAdaptersYaRNOfVersion1Opens(t *testing.T) {
	if factor, err := checkpoint.ReadYaRN(fixture("yarn-v1")); factor != 4 || err != nil {
		t.Errorf("got %v and %v", factor, err)
	}
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, checkpoint.YaRNFile), []byte(`{"version": 2}`), 0o644))
	if _, err := checkpoint.ReadYaRN(dir); err == nil {
		t.Error("a later version was read")
	}
}

// Qwen's cards give a factor of 4 over 32,768 tokens, under which frequencies 23 to 40 are blended.
func TestYaRNFollowsQwensCards(t *testing.T) {
	qwen25 := shareddata.Path(t, "qwen/Qwen2.5-3B")
	likeItsLargerBases := edited(t, qwen25, `"max_position_embeddings": 32768`, `"max_position_embeddings": 131072`)
	for _, name := range []string{qwen25, likeItsLargerBases, shareddata.Path(t, "qwen/Qwen3-4B")} {
		plain, err := FindArchitecture(t.Context(), name, nil)
		check(t, err)
		a, err := Finder{YaRN: 4}.Architecture(t.Context(), name)
		check(t, err)
		stretch := func(i int) float32 { return plain.config.Frequencies[i] / a.config.Frequencies[i] }
		isRamp := stretch(23) == 1 && stretch(24) > 1 && stretch(39) < 4 && stretch(40) == 4
		if a.MaxContext() != 131072 || math.Abs(a.config.RotaryScale-1.13863) > 1e-5 || !isRamp {
			t.Errorf("%s is %+v", name, a)
		}
	}
}

func TestOtherFormsOfYaRNAreRefused(t *testing.T) {
	for _, key := range []string{`"mscale": 1`, `"mscale_all_dim": 1`, `"truncate": false`} {
		_, err := Find(t.Context(), edited(t, fixture("yarn"), `"factor"`, key+`, "factor"`), nil)
		if err == nil || !strings.Contains(err.Error(), "YaRN is not supported with") {
			t.Errorf("%s gave %v", key, err)
		}
	}
	if _, err := (Finder{YaRN: 2}).Architecture(t.Context(), hybrid); err == nil || !strings.Contains(err.Error(), "leave yarn at 0") {
		t.Errorf("Qwen3.5 gave %v", err)
	}
}
