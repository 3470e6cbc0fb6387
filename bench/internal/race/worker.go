// Package race times processes that take turns at the same work.
package race

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// RetainFreedMemory gives a peer the allocator's settings that Forage makes for itself.
const RetainFreedMemory = "GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff"

// A Worker is a process that does one job. It replies once it is ready, and again after the turn
// that each line of its input asks for. A process of its own gives each its own peak memory.
type Worker struct {
	Name    string
	Process *exec.Cmd
	input   io.WriteCloser
	replies *json.Decoder
	log     bytes.Buffer

	Ready      float64 // seconds from its start
	ReadyBytes int64
	Seconds    []float64
	PeakBytes  int64
}

type reply struct {
	Seconds     float64 `json:"seconds"`
	DeviceBytes int64   `json:"device_bytes"`
}

func (w *Worker) start() (err error) {
	w.Process.Stderr = &w.log
	if w.input, err = w.Process.StdinPipe(); err != nil {
		return err
	}
	output, err := w.Process.StdoutPipe()
	if err != nil {
		return err
	}
	start := time.Now()
	if err := w.Process.Start(); err != nil {
		return err
	}
	w.replies = json.NewDecoder(output)
	_, err = w.receive()
	w.Ready = time.Since(start).Seconds()
	w.ReadyBytes = w.PeakBytes
	return err
}

func (w *Worker) takeTurn() error {
	if _, err := fmt.Fprintln(w.input); err != nil {
		return err
	}
	seconds, err := w.receive()
	w.Seconds = append(w.Seconds, seconds)
	return err
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (w *Worker) receive() (seconds float64, err error) {
	var r reply
	if err := w.replies.Decode(&r); err != nil {
		w.stop()
		log := w.log.Bytes()
		return 0, fmt.Errorf("%s stopped (%v), after saying:\n%s", w.Name, w.Process.ProcessState, log[max(len(log)-2000, 0):])
	}
	w.PeakBytes = r.DeviceBytes
	if w.PeakBytes > 0 {
		return r.Seconds, nil
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.Process.Process.Pid))
	if found := peakResident.FindSubmatch(status); found != nil {
		w.PeakBytes, err = strconv.ParseInt(string(found[1]), 10, 64)
		w.PeakBytes *= 1024
	}
	return r.Seconds, err
}

func (w *Worker) stop() {
	if w.Process.Process != nil {
		_ = w.Process.Process.Kill() // it has nothing to save, and may be gone already
		_ = w.Process.Wait()
	}
}

// TakeTurns starts the workers one after another, and stops them when each has had its turns.
func TakeTurns(workers []*Worker, rounds int) error {
	for _, w := range workers {
		defer w.stop()
		if err := w.start(); err != nil {
			return err
		}
	}
	for range rounds {
		for _, w := range workers {
			if err := w.takeTurn(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Serve is a worker's own side, for when it is ready. It takes a turn for each line of its input.
func Serve(run func() error) error {
	turns := bufio.NewScanner(os.Stdin)
	for start := time.Now(); ; {
		if err := json.NewEncoder(os.Stdout).Encode(reply{Seconds: time.Since(start).Seconds()}); err != nil {
			return err
		}
		if !turns.Scan() {
			return turns.Err()
		}
		start = time.Now()
		if err := run(); err != nil {
			return err
		}
	}
}

// Over divides each turn's time by that of another worker's.
func (w *Worker) Over(other *Worker) (ratios []float64) {
	for i, seconds := range w.Seconds {
		ratios = append(ratios, seconds/other.Seconds[i])
	}
	return ratios
}

// Median takes at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Spread writes the median, the least and the most.
func Spread(values []float64) string {
	return fmt.Sprintf("%.3g (%.3g to %.3g)", Median(values), slices.Min(values), slices.Max(values))
}
