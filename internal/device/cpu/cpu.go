// Package cpu holds the tuned kernels for x86-64 processors, in C, and offers them to XLA's CPU plugin through its FFI.
// Package ops builds the calls, and has each kernel's portable version.
package cpu

/*
#cgo CFLAGS: -O3 -I${SRCDIR}/../../../third_party/build
#cgo LDFLAGS: -lm
#include <stdlib.h>
#include "kernels.h"
#include "permission.h"

bool forage_register_kernels(uintptr_t pjrt_api, const char *target, int cores);

#ifdef __x86_64__
static bool is_intel(void) { return __builtin_cpu_is("intel"); }
#else
static bool is_intel(void) { return false; }
#endif
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// A Set names the instructions that kernels use. Each set includes those before it.
type Set int32

// The sets. The last two change only products in bfloat16.
const (
	Portable   Set = 0 // no tuned kernel, only what XLA compiles
	AVX2       Set = C.AVX2
	AVX512     Set = C.AVX512
	AVX512BF16 Set = C.AVX512_BF16
	AMX        Set = C.AMX
)

var names = []string{Portable: "portable", AVX2: "avx2", AVX512: "avx512", AVX512BF16: "avx512_bf16", AMX: "amx"}

func (s Set) String() string { return names[s] }

// Available lists the sets that this processor runs, Portable first.
var Available = sync.OnceValue(func() []Set {
	x86, sets := cpu.X86, []Set{Portable}
	switch {
	case !x86.HasAVX2 || !x86.HasFMA:
		return sets
	case !x86.HasAVX512F || !x86.HasAVX512BW || !x86.HasAVX512DQ || !x86.HasAVX512VL:
		return append(sets, AVX2)
	case !x86.HasAVX512BF16:
		return append(sets, AVX2, AVX512)
	case !x86.HasAMXTile || !x86.HasAMXBF16 || !bool(C.request_amx()):
		return append(sets, AVX2, AVX512, AVX512BF16)
	}
	return append(sets, AVX2, AVX512, AVX512BF16, AMX)
})

// Fastest returns the best set that this processor runs.
func Fastest() Set {
	best := slices.Max(Available())
	if best == AVX512BF16 && bool(C.is_intel()) {
		return AVX512 // Intel multiplies pairs of bfloat16 more slowly than it widens them
	}
	return best
}

// Choose returns the named set, or for auto the fastest.
func Choose(name string) (Set, error) {
	if name == "auto" {
		return Fastest(), nil
	}
	available := Available()
	set := Set(slices.Index(names, name))
	switch {
	case set < 0:
		return Portable, fmt.Errorf("unknown kernels %q: set engine.kernels to auto, %s", name, strings.Join(names, ", "))
	case !slices.Contains(available, set):
		choices := strings.Join(names[:len(available)], ", ")
		return Portable, fmt.Errorf("this processor cannot run the %s kernels: set engine.kernels to auto, %s", name, choices)
	}
	return set, nil
}

// Target is the name of the custom call that runs a kernel.
const Target = "forage_kernel"

// Register tells a CPU plugin of the kernels. It takes the address of the plugin's PJRT_Api.
func Register(api uintptr) error {
	target := C.CString(Target)
	defer C.free(unsafe.Pointer(target))
	if !C.forage_register_kernels(C.uintptr_t(api), target, C.int(runtime.GOMAXPROCS(0))) {
		return errors.New("the CPU plugin does not support the custom calls that Forage's kernels need")
	}
	return nil
}
