// Package mockcudnn lets the CPU plugin run Forage's programs for CUDA. Each call of cuDNN becomes one of a reference,
// which is driven by nothing but that call's operands and config. That finds faults in the calls and all around them,
// and none in cuDNN or in XLA's GPU kernels.
package mockcudnn

/*
#cgo CFLAGS: -I${SRCDIR}/../../../third_party/build -I${SRCDIR}/../../device/cpu
#include <stdbool.h>
#include <stdint.h>

bool forage_register_mock_cudnn(uintptr_t pjrt_api);
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/fmha"
	"github.com/forage/forage/internal/device/plugin"
)

// StandIn makes a CPU pose as a GPU with 8 GiB.
func StandIn() *device.StandIn { return &device.StandIn{Rewrite: Rewrite, PoolBytes: 8 << 30} }

var (
	calls    sync.Map // by the number that a rewritten call carries
	lastCall atomic.Int32
	pairs    atomic.Int64

	register = sync.OnceValue(func() bool { return bool(C.forage_register_mock_cudnn(C.uintptr_t(plugin.CPU.API()))) })
)

// Rewrite points a program's calls of cuDNN at the reference. The CPU plugin must have been loaded.
func Rewrite(stablehlo []byte) ([]byte, error) {
	if !register() {
		return nil, errors.New("the plugin does not take custom calls")
	}
	return fmha.Redirect(stablehlo, func(call fmha.Call) string {
		number := lastCall.Add(1)
		calls.Store(number, call)
		return fmt.Sprintf(`api_version = 4 : i32, backend_config = {call = %d : i32}, call_target_name = "forage_mock_cudnn"`, number)
	})
}

// Pairs counts the pairs of a query and a key in all the tiles that forward calls have visited so far, for one head.
func Pairs() int64 { return pairs.Load() }

// forage_run_mock_cudnn returns the message of a failure, which the caller frees.
//
//export forage_run_mock_cudnn
func forage_run_mock_cudnn(number C.int32_t, operands, results *unsafe.Pointer, operandCount, resultCount C.int) *C.char {
	call, _ := calls.Load(int32(number))
	if err := run(call.(fmha.Call), unsafe.Slice(operands, operandCount), unsafe.Slice(results, resultCount)); err != nil {
		return C.CString(err.Error())
	}
	return nil
}
