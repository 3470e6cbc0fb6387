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
	if len(Available()) == 1 {
		t.Skip("this processor runs no tuned kernels")
	}
	t.Run("this processor's", func(t *testing.T) { testKernels(t, Available()[1:], "avx2.c", "avx512.c") })
	t.Run("emulated", func(t *testing.T) { testKernels(t, []Set{AVX512, AVX512BF16, AMX}, "testdata/emulated_avx512.c") })
}

func testKernels(t *testing.T, sets []Set, sources ...string) {
	// Reading the folder lets the test cache see a change to it.
	if _, err := os.ReadDir("testdata"); err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(t.TempDir(), "kernels_test")
	flags := []string{"-O1", "-Wall", "-Werror", "-Wno-psabi", "-fsanitize=address", "-pthread", "-o", program}
	run(t, cmp.Or(os.Getenv("CC"), "cc"), slices.Concat(flags, sources, []string{"testdata/kernels_test.c", "threads.c", "-lm"})...)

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
	for name, want := range map[string]string{
		"amx":  "cannot run the amx kernels: set engine.kernels to auto, portable, avx2",
		"fast": `unknown kernels "fast"`,
	} {
		if _, err := Choose(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
