package main

import (
	"context"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/cmd/forage/internal/learn"
	"github.com/forage/forage/train/run/local"
)

func learnCommand() *cli.Command {
	return &cli.Command{
		Name: "learn", ArgsUsage: "DOCUMENTS", Usage: "Train a search agent on a folder of documents, from the index to the scores.",
		UsageText: "forage learn docs/ --model HuggingFaceTB/SmolLM2-135M-Instruct --out runs/docs\n" +
			"forage learn notes/ --data questions.csv --model Qwen/Qwen2.5-3B-Instruct --out runs/notes",
		Flags: withSettings(
			modelFlag(),
			textFlag("out", "Keep all that is made in the folder `DIR`. The same command goes on from it."),
			listFlag("data", "Train on your own questions in `FILE`, and make none. Repeat it for more."),
			listFlag("eval-data", "Also score the questions in `FILE`, at the end. Repeat it for more."),
			skipFlag(),
			textFlag("encoder", "Search by the vectors of this encoder too: a Hugging Face `NAME`, or a folder."),
			&cli.Float64Flag{Name: "hours", Usage: "Fit the training into about `N` hours.", DefaultText: "1"},
			countFlag("warm-steps", "Train the warm start for `N` steps.", "what the time and the data allow"),
			countFlag("steps", "Take `N` steps of reinforcement learning.", "what the time and the data allow"),
			seedFlag(), devicesFlag(),
		),
		Action: onDevices(learnFromDocuments),
	}
}

func learnFromDocuments(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, math.MaxInt, "out"); err != nil {
		return err
	}
	const aYear = 365 * 24
	if hours := c.Float64("hours"); c.IsSet("hours") && !(hours > 0 && hours <= aYear) {
		return usagef(c, "--hours must be above 0, and at most %d", aYear)
	}
	user, err := overrides(c)
	if err != nil {
		return err
	}
	job := learn.Job{
		Machine: m, Documents: c.Args().Slice(), Dir: c.String("out"), Settings: user, Hours: c.Float64("hours"),
		WarmSteps: c.Int("warm-steps"), Devices: c.Int("devices"), Forage: runAsAChild,
		Log: os.Stderr, // itself, and not through a pipe, since each stage draws its own bars there
	}
	if c.IsSet("device") {
		job.Device = c.String("device")
	}
	outcome, err := job.Run(c.Context)
	if err != nil {
		return err
	}
	return report(c, outcome, "%s", outcome)
}

// findSelf lets a test that runs commands in its own process name the program.
var findSelf = os.Executable

// runAsAChild gives a command a process of its own, so that it starts with all of a device's memory, as it would if it were typed.
func runAsAChild(ctx context.Context, stdout io.Writer, args ...string) error {
	program, err := findSelf()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, program, args...)
	child.Stdout, child.Stderr = stdout, os.Stderr
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) } // at which it saves its last step
	// A child that outlived a kill would keep the next start from going on. The signal follows the thread that started it.
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return child.Run()
}
