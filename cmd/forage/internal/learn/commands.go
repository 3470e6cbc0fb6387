package learn

import (
	"regexp"
	"strconv"
	"strings"
)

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
	if f.Columns.Question != "" {
		flags = append(flags, "--set", "columns.question="+strconv.Quote(f.Columns.Question))
	}
	if f.Columns.Answer != "" {
		flags = append(flags, "--set", "columns.answer="+strconv.Quote(f.Columns.Answer))
	}
	if f.agent.SkipBadRows {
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
