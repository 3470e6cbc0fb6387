// Package askcudnn has cuDNN itself build attention graphs for a GPU that is only described. That shows that it takes a call
// and compiles a kernel for it, and how much workspace it wants. Nothing is run.
//
// It goes through NVIDIA's Python frontend, since XLA asks cuDNN only when it has a device.
package askcudnn

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/forage/forage/internal/device/fmha"
	"github.com/forage/forage/internal/device/plugin"
)

//go:embed ask.py
var script string

// A card has cuDNN's names for its properties.
type card struct {
	Capability    int   `json:"deviceVer"`
	Processors    int   `json:"multiProcessorCount"`
	Threads       int   `json:"maxThreadsPerSM"`
	Blocks        int   `json:"maxCtasPerSM"`
	SharedBytes   int   `json:"maxSharedMemoryPerBlockOptin"`
	CacheBytes    int   `json:"l2CacheSize"`
	MemoryBytes   int64 `json:"totalGlobalMem"`
	BusBits       int   `json:"memoryBusWidth"`
	ClockKHz      int   `json:"smClockRateKHz"`
	MemoryRateKHz int   `json:"memClockRateKHz"`
}

var cards = map[string]card{
	"h100":    {900, 132, 2048, 32, 232448, 50 << 20, 80995 << 20, 5120, 1980000, 2619000},
	"a100":    {800, 108, 2048, 32, 166912, 40 << 20, 81040 << 20, 5120, 1410000, 1593000},
	"rtx4090": {890, 128, 1536, 24, 101376, 72 << 20, 24090 << 20, 384, 2520000, 10501000},
}

type question struct {
	Card            card      `json:"card"`
	Call            fmha.Call `json:"call"`
	IsDeterministic bool      `json:"is_deterministic"`
}

type answer struct {
	Workspace int64  `json:"workspace"`
	Refusal   string `json:"refusal"`
}

// CuDNN is a few processes that have it loaded. It is safe for concurrent use, and builds each graph once.
type CuDNN struct {
	idle    chan *worker
	answers sync.Map // by the question's text
}

type worker struct {
	process   *exec.Cmd
	questions io.WriteCloser
	answers   *bufio.Scanner
}

// Start takes an interpreter that has requirements.txt, and an empty folder. It downloads NVIDIA's libraries if they are not at hand.
func Start(ctx context.Context, python, dir string, workers int, progress io.Writer) (*CuDNN, error) {
	libraries, err := plugin.CUDALibraries(ctx, 13, progress)
	if err != nil {
		return nil, err
	}
	folders := []string{dir}
	for _, library := range libraries {
		folders = append(folders, filepath.Dir(library))
	}
	if err := buildDriver(ctx, dir); err != nil {
		return nil, err
	}
	c := &CuDNN{idle: make(chan *worker, workers)}
	for range workers {
		w, err := startWorker(python, folders, progress)
		if err != nil {
			return nil, err
		}
		c.idle <- w
	}
	return c, nil
}

func startWorker(python string, libraryFolders []string, progress io.Writer) (*worker, error) {
	process := exec.Command(python, "-c", script)
	process.Env = append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(libraryFolders, ":"))
	process.Stderr = progress
	questions, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	return &worker{process, questions, bufio.NewScanner(answers)}, nil
}

// Close ends the processes. No Build may be in progress.
func (c *CuDNN) Close() (err error) {
	close(c.idle)
	for w := range c.idle {
		err = errors.Join(err, w.questions.Close(), w.process.Wait())
	}
	return err
}

// Graphs counts those that have been asked for.
func (c *CuDNN) Graphs() (count int) {
	for range c.answers.Range {
		count++
	}
	return count
}

// Build returns the bytes of a call's workspace on h100, a100 or rtx4090, or why cuDNN refuses the call.
func (c *CuDNN) Build(cardName string, call fmha.Call, isDeterministic bool) (workspace int64, err error) {
	card, isKnown := cards[cardName]
	if !isKnown {
		return 0, fmt.Errorf("no description of the card %q", cardName)
	}
	text, err := json.Marshal(question{card, call, isDeterministic && call.IsBackward()})
	if err != nil {
		return 0, err
	}
	once, _ := c.answers.LoadOrStore(string(text), sync.OnceValues(func() (int64, error) { return c.ask(text) }))
	return once.(func() (int64, error))()
}

func (c *CuDNN) ask(question []byte) (workspace int64, err error) {
	w := <-c.idle
	defer func() { c.idle <- w }()
	if _, err := fmt.Fprintf(w.questions, "%s\n", question); err != nil {
		return 0, err
	}
	if !w.answers.Scan() {
		return 0, fmt.Errorf("cuDNN's process ended on %s", question)
	}
	var a answer
	if err := json.Unmarshal(w.answers.Bytes(), &a); err != nil {
		return 0, fmt.Errorf("cannot read the answer %q: %w", w.answers.Text(), err)
	}
	if a.Refusal != "" {
		return 0, fmt.Errorf("cuDNN refuses %s: %s", question, a.Refusal)
	}
	return a.Workspace, nil
}
