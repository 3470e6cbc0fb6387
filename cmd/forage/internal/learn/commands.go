package learn

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// call reports a failure by its text alone, since the command has given the cause itself.
func (j Job) call(ctx context.Context, stdout io.Writer, args ...string) error {
	err := j.Forage(ctx, stdout, args...)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("forage %s ended with %s", args[0], err.Error())
	}
	return nil
}

// run prints a command and runs it. What that prints is progress to this job, whose own result comes last.
func (f *folder) run(ctx context.Context, args ...string) error {
	f.note("$ %s", commandLine(args...))
	err := f.call(ctx, f.Log, args...)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case f.has(warmRun):
		return fmt.Errorf("%w: the same forage learn goes on from there, and a stage that has not begun takes its settings from %s",
			err, f.path(trainConfig))
	}
	return fmt.Errorf("%w: run forage learn again, with any change that is needed", err)
}

// runUnlessMade is for a command whose output appears whole or not at all.
func (f *folder) runUnlessMade(ctx context.Context, out string, args ...string) error {
	if f.has(out) {
		return nil
	}
	return f.run(ctx, append(args, "--out", f.path(out))...)
}

// searching starts the arguments of a command that plays or replays episodes.
func (f *folder) searching(command ...string) []string {
	return slices.Concat(command, []string{"--config", f.path(trainConfig), "--index", f.path(indexDir)}, f.deviceFlags())
}

func (j Job) deviceFlags() (flags []string) {
	if j.Device != "" {
		flags = append(flags, "--device", j.Device)
	}
	if j.Devices > 0 {
		flags = append(flags, "--devices", strconv.Itoa(j.Devices))
	}
	return flags
}

// ownFileFlags say how to read the user's own question files. The configs leave that out, since the stages' files need none of it.
func (f *folder) ownFileFlags() (flags []string) {
	if f.in.asked.Columns.Question != "" {
		flags = append(flags, "--set", "columns.question="+strconv.Quote(f.in.asked.Columns.Question))
	}
	if f.in.asked.Columns.Answer != "" {
		flags = append(flags, "--set", "columns.answer="+strconv.Quote(f.in.asked.Columns.Answer))
	}
	if f.in.asked.SkipBadRows {
		flags = append(flags, "--skip-bad-rows")
	}
	return flags
}

// asArguments keeps paths from being read as flags.
func asArguments(paths []string) (args []string) {
	for _, path := range paths {
		if strings.HasPrefix(path, "-") {
			path = "./" + path
		}
		args = append(args, path)
	}
	return args
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine can be pasted into a shell.
func commandLine(args ...string) string {
	line := "forage"
	for _, arg := range args {
		if !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		line += " " + arg
	}
	return line
}
