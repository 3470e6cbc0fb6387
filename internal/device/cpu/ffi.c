// The one handler through which XLA calls every kernel.
//
// The structs are the leading fields of those in version 0.2 of XLA's FFI (xla/ffi/api/c_api.h), which the pinned CPU plugin
// has. That header is only published inside jaxlib.
#include <stddef.h>
#include <string.h>

#include "kernels.h"
#include "pjrt_c_api.h"

#define FFI_HEADER size_t struct_size; void *extension

enum { FFI_MAJOR = 0, FFI_MINOR = 2, FFI_METADATA_EXTENSION = 1, FFI_BFLOAT16 = 16, FFI_INVALID_ARGUMENT = 3 };
enum { MOST_ARRAYS = 12 };

typedef struct { FFI_HEADER; int major, minor; } ffi_version;
typedef struct { size_t struct_size; ffi_version version; uint32_t traits; } ffi_metadata;
typedef struct { size_t struct_size; int type; void *next; ffi_metadata *metadata; } ffi_metadata_extension;
typedef struct { FFI_HEADER; int type; void *data; int64_t rank; int64_t *dims; } ffi_buffer;
typedef struct { FFI_HEADER; int64_t count; int *types; ffi_buffer **buffers; } ffi_buffers;
typedef struct { FFI_HEADER; int64_t count; int *types; void **names; void **values; } ffi_attributes;
typedef struct { const char *start; size_t length; } ffi_string;
typedef struct { int type; void *value; } ffi_scalar;
typedef struct { int type; size_t count; void *values; } ffi_array;
typedef struct { FFI_HEADER; const char *message; int code; } ffi_new_error;
typedef struct { FFI_HEADER; void *error; } ffi_drop_error;
typedef struct { FFI_HEADER; void *context; void (*task)(void *); void *data; } ffi_schedule;
typedef struct { FFI_HEADER; void *context; int64_t *threads; } ffi_count_threads;

typedef struct {
	FFI_HEADER;
	ffi_version version;
	const void *internal;
	void *(*new_error)(ffi_new_error *);
	void *error_message;
	void (*drop_error)(ffi_drop_error *);
	void *unused[8];
	void *(*schedule)(ffi_schedule *);
	void *(*count_threads)(ffi_count_threads *);
} ffi_api;

typedef struct {
	FFI_HEADER;
	const ffi_api *api;
	void *context;
	int stage;
	ffi_buffers arguments, results;
	ffi_attributes attributes;
} ffi_frame;

// XLA sorts the attributes by name.
enum { KERNEL_ATTRIBUTE, NUMBERS_ATTRIBUTE, SET_ATTRIBUTE };

// XLA's pool has a thread for each virtual device, even where there are fewer cores.
static int cores;

static bool succeeded(const ffi_frame *frame, void *error) {
	if (error) frame->api->drop_error(&(ffi_drop_error){sizeof(ffi_drop_error), NULL, error});
	return !error;
}

static bool schedule(void *pool, void (*task)(void *)) {
	const ffi_frame *frame = pool;
	return succeeded(frame, frame->api->schedule(&(ffi_schedule){sizeof(ffi_schedule), NULL, frame->context, task, NULL}));
}

static thread_pool pool_of(ffi_frame *frame) {
	int64_t threads;
	ffi_count_threads request = {sizeof request, NULL, frame->context, &threads};
	if (!succeeded(frame, frame->api->count_threads(&request))) threads = 1; // a program can be run with no pool
	return (thread_pool){threads < cores ? (int)threads : cores, schedule, frame};
}

static void describe(const ffi_buffers *list, array *arrays) {
	for (int64_t i = 0; i < list->count; i++) {
		const ffi_buffer *b = list->buffers[i];
		arrays[i] = (array){b->data, b->dims, (int)b->rank, b->type == FFI_BFLOAT16};
	}
}

static const kernel *find(instruction_set set, const ffi_string *name) {
#ifdef __x86_64__
	for (const kernel *k = set == AVX2 ? forage_avx2_kernels : forage_avx512_kernels; k->name; k++) {
		if (strlen(k->name) == name->length && memcmp(k->name, name->start, name->length) == 0) return k;
	}
#endif
	return NULL;
}

static void *handle(ffi_frame *frame) {
	ffi_metadata_extension *query = frame->extension;
	if (query && query->type == FFI_METADATA_EXTENSION) {
		query->metadata->version = (ffi_version){sizeof(ffi_version), NULL, FFI_MAJOR, FFI_MINOR};
		query->metadata->traits = 0;
		return NULL;
	}

	void **attributes = frame->attributes.values;
	instruction_set set = *(int32_t *)((ffi_scalar *)attributes[SET_ATTRIBUTE])->value;
	const kernel *k = find(set, attributes[KERNEL_ATTRIBUTE]);
	if (!k || frame->arguments.count > MOST_ARRAYS || frame->results.count > MOST_ARRAYS) {
		return frame->api->new_error(&(ffi_new_error){sizeof(ffi_new_error), NULL, "there is no such tuned kernel", FFI_INVALID_ARGUMENT});
	}
	array in[MOST_ARRAYS], out[MOST_ARRAYS];
	describe(&frame->arguments, in);
	describe(&frame->results, out);
	k->run(&(call){in, out, ((ffi_array *)attributes[NUMBERS_ATTRIBUTE])->values, set, pool_of(frame)});
	return NULL;
}

// PJRT's FFI extension, as the pinned plugin lays it out.
typedef struct {
	size_t struct_size;
	ffi_string target;
	void *handler;
	ffi_string platform;
	int traits;
} registration;

typedef struct {
	PJRT_Extension_Base base;
	void *register_type, *add_user_data;
	PJRT_Error *(*register_handler)(registration *);
} pjrt_ffi_extension;

bool forage_register_kernels(uintptr_t pjrt_api, const char *target, int core_count) {
	cores = core_count;
	for (PJRT_Extension_Base *e = ((const PJRT_Api *)pjrt_api)->extension_start; e; e = e->next) {
		if (e->type != PJRT_Extension_Type_FFI) continue;
		registration r = {offsetof(registration, traits) + sizeof(int), {target, strlen(target)}, handle, {"Host", 4}, 0};
		return ((pjrt_ffi_extension *)e)->register_handler(&r) == NULL;
	}
	return false;
}
