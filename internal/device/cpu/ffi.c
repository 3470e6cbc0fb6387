// The one handler through which XLA calls every kernel.
#include "ffi.h"
#include "kernels.h"

enum { MOST_ARRAYS = 16 };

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
	if (ffi_answered_query(frame)) return NULL;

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

bool forage_register_kernels(uintptr_t pjrt_api, const char *target, int core_count) {
	cores = core_count;
	return ffi_register(pjrt_api, target, handle);
}
