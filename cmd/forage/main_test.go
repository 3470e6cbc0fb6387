package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// quickCompiling makes XLA several times as quick to compile, and slower to run.
const quickCompiling = "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "forage" {
		_ = os.Setenv("XLA_FLAGS", quickCompiling) // whose name is valid
		findSelf = func() (string, error) { return exec.LookPath("forage") }
	}
	testscript.Main(m, map[string]func(){"forage": main})
}

// TestScripts runs the command as a user would. $MODELS holds tiny random checkpoints.
func TestScripts(t *testing.T) {
	models, err := filepath.Abs("../../model/testdata")
	cache, cacheErr := os.UserCacheDir()
	if err := errors.Join(err, cacheErr); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// The plugin may have to be fetched, by whatever route this machine has.
			env.Vars = append(os.Environ(), env.Vars...)
			env.Vars = append(env.Vars,
				"MODELS="+models,
				"STORED="+filepath.Join(models, "../../cmd/forage/testdata/stored"),
				"EXAMPLES="+filepath.Join(models, "../../examples/hooks"),
				"XDG_CACHE_HOME="+cache, "CUDA_VISIBLE_DEVICES=", "HF_HUB_OFFLINE=1")
			free, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			env.Setenv("PORT", fmt.Sprint(free.Addr().(*net.TCPAddr).Port))
			return free.Close()
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"refused": refused, "await": await},
	})
}

// await PORT waits for a server that the script has started.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for range 1200 {
		if connection, err := net.Dial("tcp", "127.0.0.1:"+args[0]); err == nil {
			ts.Check(connection.Close())
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	ts.Fatalf("nothing listens on port %s", args[0])
}

// refused STATUS MESSAGE ARGS... expects forage to exit with a status and one message.
func refused(ts *testscript.TestScript, _ bool, args []string) {
	exit, failed := errors.AsType[*exec.ExitError](ts.Exec("forage", args[2:]...))
	if !failed || exit.String() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", exit, args[0])
	}
	before, message, _ := strings.Cut(ts.ReadFile("stderr"), "forage: ")
	isOneLine := strings.Count(message, "\n") == 1
	if !strings.Contains(message, args[1]) || !isOneLine || strings.Contains(before, "\nstep ") || ts.ReadFile("stdout") != "" {
		ts.Fatalf("want one line with %q, before any training", args[1])
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	for commands := newApp().Commands; len(commands) > 0; commands = append(commands[1:], commands[0].Subcommands...) {
		if c := commands[0]; !regexp.MustCompile(`forage (\w+ )?` + c.Name).MatchString(c.UsageText) {
			t.Errorf("%s has none", c.Name)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
