package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// hostUse is what a process held in fifty updates, in bytes.
type hostUse struct{ Peak, OnDevice int64 }

// A CPU's own memory is the host's. So what offloading holds is what it adds to a process's peak, plus what it takes off the device.
func TestFiftyUpdatesWithAnOffloadedOptimiserHoldWhatIsPlanned(t *testing.T) {
	const variable = "FORAGE_TEST_OFFLOADS"
	c := find(t, fixture("qwen3"))
	c.config.Layers, c.config.MLPWidth = 48, 4096
	options := Options{Context: 32, Precision: "bfloat16", Training: fullTuning()}
	options.Training.Reference = false

	if offloads := os.Getenv(variable); offloads != "" {
		options.ParkOptimizer = offloads == "true"
		check(t, json.NewEncoder(os.Stdout).Encode(takeFiftyUpdates(t, c, options)))
		return
	}
	if testing.Short() {
		t.Skip("takes a hundred updates")
	}
	inAProcess := func(offloads bool) (use hostUse) {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), fmt.Sprint(variable, "=", offloads), "FORAGE_TEST_DEVICE=cpu")
		output, err := child.Output()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		check(t, json.NewDecoder(bytes.NewReader(output)).Decode(&use))
		return use
	}
	offloaded, resident := inAProcess(true), inAProcess(false)
	held := offloaded.Peak - resident.Peak + resident.OnDevice - offloaded.OnDevice

	options.ParkOptimizer = true
	_, planned := phasesOf(newFootprint(Tenant{Architecture: c.Architecture, Options: options}, Pool{}), nil, nil)
	ratio := float64(held) / float64(planned)
	t.Logf("%d MiB were planned, and %d held: %.2f times as much", planned>>20, held>>20, ratio)
	if planned < 128<<20 || ratio < 0.7 || ratio > 1.15 {
		t.Error("want 0.7 to 1.15 times, of a state that stands out from the rest of the process")
	}
}

func takeFiftyUpdates(t *testing.T, c *Checkpoint, options Options) (use hostUse) {
	d := testDevice(t, false)
	m, err := load(d, c, c.layout(), transformer.Untrained(1), options)
	check(t, err)
	defer m.Close()
	for i := range 50 {
		_, err := m.Update(t.Context(), []lm.Sequence{predicting(text(uint64(i), 16), 1)}, lm.Objective{Likelihood: true}, 1e-4)
		check(t, err)
	}
	check(t, m.optimiser.SaveMoments(filepath.Join(t.TempDir(), optimiserFile)))

	// The peak that getrusage gives would include that of the parent process.
	status, err := os.ReadFile("/proc/self/status")
	check(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &use.Peak)
	check(t, err)
	return hostUse{Peak: use.Peak << 10, OnDevice: d.group[0].Usage().Bytes}
}
