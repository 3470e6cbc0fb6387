// The handler through which XLA calls the reference, which is in Go.
#include <stdlib.h>

#include "ffi.h"

char *forage_run_mock_cudnn(int32_t number, void **operands, void **results, int operand_count, int result_count);

static void *handle(ffi_frame *frame) {
	if (ffi_answered_query(frame)) return NULL;
	void *operands[frame->arguments.count], *results[frame->results.count];
	for (int i = 0; i < frame->arguments.count; i++) operands[i] = frame->arguments.buffers[i]->data;
	for (int i = 0; i < frame->results.count; i++) results[i] = frame->results.buffers[i]->data;
	int32_t number = *(int32_t *)((ffi_scalar *)frame->attributes.values[0])->value;
	char *failure = forage_run_mock_cudnn(number, operands, results, frame->arguments.count, frame->results.count);
	if (!failure) return NULL;
	void *error = frame->api->new_error(&(ffi_new_error){sizeof(ffi_new_error), NULL, failure, FFI_INVALID_ARGUMENT});
	free(failure);
	return error;
}

bool forage_register_mock_cudnn(uintptr_t pjrt_api) { return ffi_register(pjrt_api, "forage_mock_cudnn", handle); }
