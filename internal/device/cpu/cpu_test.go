package cpu

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestKernelsMatchTheirFormulasUnderAddressSanitizer(t *testing.T) {
	sets := slices.Clone(Available()[1:])
	if len(sets) == 0 {
		t.Skip("this processor runs no tuned kernels")
	}
	flags := []string{"-O1", "-Wall", "-Werror", "-fsanitize=address", "-pthread"}
	if slices.Max(sets) == AVX512BF16 {
		sets, flags = append(sets, AMX), append(flags, "-include", "testdata/emulated_amx.h")
		t.Log("AMX's own instructions are emulated")
	}
	// Reading the folder lets the test cache see a change to it.
	if _, err := os.ReadDir("testdata"); err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(t.TempDir(), "kernels_test")
	sources := []string{"testdata/kernels_test.c", "avx2.c", "avx512.c", "threads.c", "-lm", "-o", program}
	run(t, cmp.Or(os.Getenv("CC"), "cc"), append(flags, sources...)...)

	var numbers []string
	for _, set := range sets {
		numbers = append(numbers, fmt.Sprint(int(set)))
	}
	t.Logf("%v: %s", sets, run(t, program, numbers...))
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return output
}

func TestOnlyWhatTheProcessorRunsCanBeChosen(t *testing.T) {
	all := Available
	defer func() { Available = all }()
	Available = func() []Set { return []Set{Portable, AVX2} }
	for name, want := range map[string]Set{"auto": AVX2, "avx2": AVX2, "portable": Portable} {
		if got, err := Choose(name); got != want || err != nil {
			t.Errorf("%s gave %v and %v", name, got, err)
		}
	}
	for name, want := range map[string]string{"amx": "cannot run the amx kernels: use auto or portable, avx2", "fast": `unknown kernels "fast"`} {
		if _, err := Choose(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
