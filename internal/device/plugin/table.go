package plugin

// go-xla is handed a copy of the plugin's table of functions, in which three are replaced. That adds what its API
// lacks, with no fork: programs and uploads that run while the host goes on, and programs that are loaded instead of compiled.

/*
#cgo CFLAGS: -I${SRCDIR}/../../../third_party/build
#include <stdlib.h>
#include <string.h>
#include "pjrt_c_api.h"

#define ARGS(function, name, ...) function##_Args name = {.struct_size = function##_Args_STRUCT_SIZE, __VA_ARGS__}

static const PJRT_Api *originals[2];

// A compilation belongs to the thread that calls go-xla.
static __thread struct {
	char *stored; // to be loaded, if it is not NULL
	size_t size;
	int was_loaded;
	PJRT_LoadedExecutable *result;
} compilation;

static int succeeded(const PJRT_Api *api, PJRT_Error *error) {
	ARGS(PJRT_Error_Destroy, destroy, .error = error);
	if (error) api->PJRT_Error_Destroy(&destroy);
	return !error;
}

// go-xla waits for the events that it asks for here, unless it finds that there are none.
static PJRT_Error *execute(const PJRT_Api *api, PJRT_LoadedExecutable_Execute_Args *args) {
	args->device_complete_events = NULL;
	return api->PJRT_LoadedExecutable_Execute(args);
}

enum { LARGEST_STAGED = 1 << 22 };

// A GPU takes an upload in its turn, after all that is queued, and go-xla waits for that. So a small array is staged:
// the plugin copies it during the call, and has nothing left to wait for.
static PJRT_Error *upload(const PJRT_Api *api, PJRT_Client_BufferFromHostBuffer_Args *args) {
	int64_t size = 1;
	for (size_t axis = 0; axis < args->num_dims; axis++) size *= args->dims[axis];
	if (size <= LARGEST_STAGED) args->host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
	return api->PJRT_Client_BufferFromHostBuffer(args);
}

static PJRT_Error *compile(const PJRT_Api *api, PJRT_Client_Compile_Args *args) {
	ARGS(PJRT_Executable_DeserializeAndLoad, load, .client = args->client,
		.serialized_executable = compilation.stored, .serialized_executable_size = compilation.size);
	compilation.was_loaded = compilation.stored && succeeded(api, api->PJRT_Executable_DeserializeAndLoad(&load));
	args->executable = load.loaded_executable;
	PJRT_Error *error = compilation.was_loaded ? NULL : api->PJRT_Client_Compile(args);
	compilation.result = args->executable;
	return error;
}

// These functions are not told which plugin they stand in for, so each kind has its own.
static PJRT_Error *execute_0(PJRT_LoadedExecutable_Execute_Args *args) { return execute(originals[0], args); }
static PJRT_Error *execute_1(PJRT_LoadedExecutable_Execute_Args *args) { return execute(originals[1], args); }
static PJRT_Error *upload_0(PJRT_Client_BufferFromHostBuffer_Args *args) { return upload(originals[0], args); }
static PJRT_Error *upload_1(PJRT_Client_BufferFromHostBuffer_Args *args) { return upload(originals[1], args); }
static PJRT_Error *compile_0(PJRT_Client_Compile_Args *args) { return compile(originals[0], args); }
static PJRT_Error *compile_1(PJRT_Client_Compile_Args *args) { return compile(originals[1], args); }

static uintptr_t wrap(uintptr_t address, int kind) {
	const PJRT_Api *api = originals[kind] = (const PJRT_Api *)address;
	PJRT_Api *copy = calloc(1, api->struct_size + sizeof *copy); // the plugin's table may be longer or shorter than the header's
	memcpy(copy, api, api->struct_size);
	copy->PJRT_LoadedExecutable_Execute = kind ? execute_1 : execute_0;
	copy->PJRT_Client_BufferFromHostBuffer = kind ? upload_1 : upload_0;
	copy->PJRT_Client_Compile = kind ? compile_1 : compile_0;
	return (uintptr_t)copy;
}

static void offer(char *stored, size_t size) {
	compilation.stored = stored;
	compilation.size = size;
}

static int was_loaded(void) { return compilation.was_loaded; }

static PJRT_Error *serialize(int kind, PJRT_Executable_Serialize_Args *args) {
	const PJRT_Api *api = originals[kind];
	ARGS(PJRT_LoadedExecutable_GetExecutable, get, .loaded_executable = compilation.result);
	PJRT_Error *error = api->PJRT_LoadedExecutable_GetExecutable(&get);
	if (error) return error;
	args->struct_size = PJRT_Executable_Serialize_Args_STRUCT_SIZE;
	args->executable = get.executable;
	error = api->PJRT_Executable_Serialize(args);
	ARGS(PJRT_Executable_Destroy, destroy, .executable = get.executable);
	succeeded(api, api->PJRT_Executable_Destroy(&destroy));
	return error;
}

static void free_serialized(PJRT_Executable_Serialize_Args *args) { args->serialized_executable_deleter(args->serialized_executable); }

static PJRT_Error *await_buffer(int kind, uintptr_t buffer) {
	const PJRT_Api *api = originals[kind];
	ARGS(PJRT_Buffer_ReadyEvent, ready, .buffer = (PJRT_Buffer *)buffer);
	PJRT_Error *error = api->PJRT_Buffer_ReadyEvent(&ready);
	if (error) return error;
	ARGS(PJRT_Event_Await, await, .event = ready.event);
	error = api->PJRT_Event_Await(&await);
	ARGS(PJRT_Event_Destroy, destroy, .event = ready.event);
	succeeded(api, api->PJRT_Event_Destroy(&destroy));
	return error;
}

static PJRT_Error *memory_stats(int kind, uintptr_t device, PJRT_Device_MemoryStats_Args *args) {
	args->struct_size = PJRT_Device_MemoryStats_Args_STRUCT_SIZE;
	args->device = (PJRT_Device *)device;
	return originals[kind]->PJRT_Device_MemoryStats(args);
}

static uintptr_t original(int kind) { return (uintptr_t)originals[kind]; }

// take_message frees an error. The caller frees its message.
static char *take_message(int kind, PJRT_Error *error) {
	ARGS(PJRT_Error_Message, args, .error = error);
	originals[kind]->PJRT_Error_Message(&args);
	char *message = strndup(args.message, args.message_size);
	succeeded(originals[kind], error);
	return message;
}
*/
import "C"

import (
	"bytes"
	"errors"
	"runtime"
	"unsafe"
)

// LargestStaged counts the numbers of the largest array whose upload does not wait for the device.
const LargestStaged = C.LARGEST_STAGED

func (k Kind) number() C.int {
	if k == CUDA {
		return 1
	}
	return 0
}

// wrap returns the address of the table that go-xla is to use in place of a plugin's own.
func (k Kind) wrap(api uintptr) uintptr { return uintptr(C.wrap(C.uintptr_t(api), k.number())) }

func (k Kind) take(failure *C.PJRT_Error) error {
	if failure == nil {
		return nil
	}
	message := C.take_message(k.number(), failure)
	defer C.free(unsafe.Pointer(message))
	return errors.New(C.GoString(message))
}

// Await waits until a PJRT_Buffer has been computed, and returns the error of any program that it depends on.
func (k Kind) Await(buffer uintptr) error {
	return k.take(C.await_buffer(k.number(), C.uintptr_t(buffer)))
}

// API returns the address of the PJRT_Api of a plugin that has been loaded.
func (k Kind) API() uintptr { return uintptr(C.original(k.number())) }

// A Pool is the memory that XLA has taken of a GPU, and the most of it that has been in use.
type Pool struct{ LimitBytes, PeakBytes int64 }

// Pool describes the pool of a PJRT_Device.
func (k Kind) Pool(device uintptr) (Pool, error) {
	var stats C.PJRT_Device_MemoryStats_Args
	if err := k.take(C.memory_stats(k.number(), C.uintptr_t(device), &stats)); err != nil {
		return Pool{}, err
	}
	if !stats.bytes_limit_is_set {
		return Pool{}, errors.New("the plugin's allocator states no limit")
	}
	return Pool{LimitBytes: int64(stats.bytes_limit), PeakBytes: int64(stats.peak_bytes_in_use)}, nil
}

// Reuse calls compile, which has go-xla compile one program. If the plugin can load stored, that takes the
// compilation's place. Otherwise keep is given the compiled program in the form to store, or the reason that it has none.
func (k Kind) Reuse(stored []byte, compile func() error, keep func([]byte, error)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if len(stored) > 0 {
		copied := C.CBytes(stored)
		defer C.free(copied)
		C.offer((*C.char)(copied), C.size_t(len(stored)))
		defer C.offer(nil, 0)
	}
	if err := compile(); err != nil || C.was_loaded() != 0 {
		return err
	}
	var args C.PJRT_Executable_Serialize_Args
	if err := k.take(C.serialize(k.number(), &args)); err != nil {
		keep(nil, err)
		return nil
	}
	defer C.free_serialized(&args)
	keep(bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(args.serialized_bytes)), args.serialized_bytes_size)), nil)
	return nil
}
