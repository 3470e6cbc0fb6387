package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/model"
)

// sharedDevices are never closed, so that each program is compiled once for all the tests. The key is Deterministic.
var sharedDevices = map[bool]*model.Device{}

// shareDevice has the commands that a test runs in this process use one CPU device, offline.
func shareDevice(t *testing.T, deterministic bool) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	t.Setenv("HF_HUB_OFFLINE", "1")
	if sharedDevices[deterministic] == nil {
		device, err := model.OpenDevice(t.Context(), model.DeviceOptions{Kind: "cpu", Deterministic: deterministic})
		check(t, err)
		sharedDevices[deterministic] = device
	}
	openedDevice = sharedDevices[deterministic]
	t.Cleanup(func() { openedDevice = nil })
}

// runInProcess runs a command, and hands each line of its standard output to see.
func runInProcess(ctx context.Context, t *testing.T, args []string, see func(line string)) error {
	reader, writer, err := os.Pipe()
	check(t, err)
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(reader); lines.Scan(); {
			see(lines.Text())
		}
		_, _ = io.Copy(io.Discard, reader) // after a line that is too long
	})
	stdout := os.Stdout
	os.Stdout = writer
	defer func() {
		os.Stdout = stdout
		check(t, writer.Close())
		reading.Wait()
		check(t, reader.Close())
	}()
	app := newApp()
	return app.RunContext(ctx, append([]string{"forage"}, flagsFirst(app.Commands, args)...))
}

// mustRun returns the lines that a command prints. Its arguments cannot hold spaces.
func mustRun(t *testing.T, command string) (lines []string) {
	t.Helper()
	if err := runInProcess(t.Context(), t, strings.Fields(command), func(line string) { lines = append(lines, line) }); err != nil {
		t.Fatalf("forage %s: %v", command, err)
	}
	return lines
}
