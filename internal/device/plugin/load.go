package plugin

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static uintptr_t call(void *function) { return ((uintptr_t (*)(void))function)(); }
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/gomlx/go-xla/pjrt"

	"github.com/forage/forage/internal/device/cpu"
)

// dlopen loads a library for the life of the process. A bare name is looked up by the system.
func dlopen(path string) (unsafe.Pointer, error) {
	runtime.LockOSThread() // dlerror answers for its own thread.
	defer runtime.UnlockOSThread()
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	handle := C.dlopen(name, C.RTLD_LAZY|C.RTLD_LOCAL)
	if handle == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return handle, nil
}

// loadAPI loads a plugin and returns the address of its PJRT_Api.
func loadAPI(path string) (uintptr, error) {
	handle, err := dlopen(path)
	if err != nil {
		return 0, fmt.Errorf("load the plugin: %w", err)
	}
	symbol := C.CString("GetPjrtApi")
	defer C.free(unsafe.Pointer(symbol))
	function := C.dlsym(handle, symbol)
	if function == nil {
		return 0, fmt.Errorf("%s is not a PJRT plugin", path)
	}
	return uintptr(C.call(function)), nil
}

var (
	registering sync.Mutex
	registered  = map[Kind]bool{}
)

// register loads a plugin, once, and returns the name by which go-xla then knows it.
//
// Given the real path, go-xla would guess the platform from any "cuda" or "cpu" in it
// and cut it at a comma. The name looks like a path so that go-xla searches for nothing.
func register(kind Kind, path string) (string, error) {
	registering.Lock()
	defer registering.Unlock()
	name := "/forage/" + string(kind)
	if registered[kind] {
		return name, nil
	}
	api, err := loadAPI(path)
	if err != nil {
		return "", err
	}
	err = pjrt.RegisterPreloadedPlugin(name, kind.wrap(api))
	if err == nil && kind == CPU {
		err = cpu.Register(api)
	}
	if err != nil {
		return "", fmt.Errorf("start %s: %w", path, err)
	}
	registered[kind] = true
	return name, nil
}
