// The leading fields of the structs in version 0.2 of XLA's FFI (xla/ffi/api/c_api.h), which the pinned CPU plugin has.
// That header is only published inside jaxlib.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "pjrt_c_api.h"

#define FFI_HEADER size_t struct_size; void *extension

enum { FFI_MAJOR = 0, FFI_MINOR = 2, FFI_METADATA_EXTENSION = 1, FFI_BFLOAT16 = 16, FFI_INVALID_ARGUMENT = 3 };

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

// XLA first calls a handler to ask for its version. This answers if the call is of that kind.
static inline bool ffi_answered_query(ffi_frame *frame) {
	ffi_metadata_extension *query = frame->extension;
	if (!query || query->type != FFI_METADATA_EXTENSION) return false;
	query->metadata->version = (ffi_version){sizeof(ffi_version), NULL, FFI_MAJOR, FFI_MINOR};
	query->metadata->traits = 0;
	return true;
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

static inline bool ffi_register(uintptr_t pjrt_api, const char *target, void *(*handler)(ffi_frame *)) {
	for (PJRT_Extension_Base *e = ((const PJRT_Api *)pjrt_api)->extension_start; e; e = e->next) {
		if (e->type != PJRT_Extension_Type_FFI) continue;
		registration r = {offsetof(registration, traits) + sizeof(int), {target, strlen(target)}, handler, {"Host", 4}, 0};
		return ((pjrt_ffi_extension *)e)->register_handler(&r) == NULL;
	}
	return false;
}
