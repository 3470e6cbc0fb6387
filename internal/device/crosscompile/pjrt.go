package crosscompile

/*
#cgo CFLAGS: -I${SRCDIR}/../../../third_party/build
#include <string.h>
#include "pjrt_c_api.h"

// Go cannot call through the table's function pointers, so each step is a C function.
#define ARGS(function, name, ...) function##_Args name = {.struct_size = function##_Args_STRUCT_SIZE, __VA_ARGS__}

static const PJRT_Api *api_at(uintptr_t address) { return (const PJRT_Api *)address; }

static PJRT_NamedValue option(const char *name, _GoString_ value) {
	return (PJRT_NamedValue){
		.struct_size = PJRT_NamedValue_STRUCT_SIZE, .name = name, .name_size = strlen(name),
		.type = PJRT_NamedValue_kString, .string_value = _GoStringPtr(value), .value_size = _GoStringLen(value),
	};
}

static PJRT_Error *initialise(const PJRT_Api *api) {
	ARGS(PJRT_Plugin_Initialize, args);
	return api->PJRT_Plugin_Initialize(&args);
}

static PJRT_Error *describe(const PJRT_Api *api, _GoString_ card, _GoString_ shape, PJRT_TopologyDescription **topology) {
	PJRT_NamedValue options[] = {option("target_config", card), option("topology", shape)};
	ARGS(PJRT_TopologyDescription_Create, create, .topology_name = "", .create_options = options, .num_options = 2);
	PJRT_Error *error = api->PJRT_TopologyDescription_Create(&create);
	*topology = create.topology;
	return error;
}

static PJRT_Error *compile(const PJRT_Api *api, const PJRT_TopologyDescription *topology, _GoString_ code,
		_GoString_ options, PJRT_Executable_GetCompiledMemoryStats_Args *stats) {
	PJRT_Program program = {
		.struct_size = PJRT_Program_STRUCT_SIZE, .format = "mlir", .format_size = strlen("mlir"),
		.code = (char *)_GoStringPtr(code), .code_size = _GoStringLen(code),
	};
	ARGS(PJRT_Compile, build, .topology = topology, .program = &program,
		.compile_options = _GoStringPtr(options), .compile_options_size = _GoStringLen(options));
	PJRT_Error *error = api->PJRT_Compile(&build);
	if (error) return error;

	stats->struct_size = PJRT_Executable_GetCompiledMemoryStats_Args_STRUCT_SIZE;
	stats->executable = build.executable;
	error = api->PJRT_Executable_GetCompiledMemoryStats(stats);
	ARGS(PJRT_Executable_Destroy, destroy, .executable = build.executable);
	PJRT_Error *destroyed = api->PJRT_Executable_Destroy(&destroy);
	return error ? error : destroyed;
}

static PJRT_Error_Message_Args error_message(const PJRT_Api *api, PJRT_Error *error) {
	ARGS(PJRT_Error_Message, args, .error = error);
	api->PJRT_Error_Message(&args);
	return args;
}

static void error_destroy(const PJRT_Api *api, PJRT_Error *error) {
	ARGS(PJRT_Error_Destroy, args, .error = error);
	api->PJRT_Error_Destroy(&args);
}
*/
import "C"

import (
	"errors"
	"fmt"
)

// target is a described card in PJRT's terms. go-xla wraps only the calls that need a real one.
type target struct {
	api      *C.PJRT_Api
	topology *C.PJRT_TopologyDescription
}

func initialise(api uintptr) error {
	t := target{api: C.api_at(C.uintptr_t(api))}
	return t.take(C.initialise(t.api))
}

func newTarget(api uintptr, card string, cards int) (target, error) {
	shape := fmt.Sprint("1x1x", cards) // partitions, hosts in each, cards in each
	t := target{api: C.api_at(C.uintptr_t(api))}
	err := t.take(C.describe(t.api, card, shape, &t.topology))
	return t, err
}

func (t target) compile(stablehlo, options []byte) (Memory, error) {
	var stats C.PJRT_Executable_GetCompiledMemoryStats_Args
	if err := t.take(C.compile(t.api, t.topology, string(stablehlo), string(options), &stats)); err != nil {
		return Memory{}, err
	}
	return Memory{
		Arguments: int64(stats.argument_size_in_bytes),
		Outputs:   int64(stats.output_size_in_bytes),
		Aliased:   int64(stats.alias_size_in_bytes),
		Scratch:   int64(stats.temp_size_in_bytes),
	}, nil
}

// take frees a PJRT error and returns it as Go's.
func (t target) take(failure *C.PJRT_Error) error {
	if failure == nil {
		return nil
	}
	defer C.error_destroy(t.api, failure)
	text := C.error_message(t.api, failure)
	return errors.New(C.GoStringN(text.message, C.int(text.message_size)))
}
