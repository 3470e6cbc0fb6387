// What the kernels share with their caller. They know nothing of XLA, so a plain C program can test them.
#ifndef FORAGE_KERNELS_H
#define FORAGE_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

// The instruction sets, numbered as in cpu.go.
typedef enum { AVX2 = 1, AVX512, AVX512_BF16, AMX } instruction_set;

// An array is dense and row-major. It holds float32, bfloat16, int32 or bytes.
typedef struct {
	void *data;
	const int64_t *dims;
	int rank;
	bool is_bfloat16;
} array;

// A thread_pool runs tasks on threads that are not the kernels' own.
typedef struct {
	int threads; // that may work at once, the caller included
	bool (*schedule)(void *pool, void (*task)(void *));
	void *pool;
} thread_pool;

// A call is one run of a kernel. Package ops checks the shapes, and gives each kernel its arrays in the order that its comment lists.
typedef struct {
	const array *in, *out;
	const double *numbers;
	instruction_set set;
	thread_pool pool;
} call;

typedef struct {
	const char *name;
	void (*run)(const call *);
} kernel;

// Each list ends with a kernel of no name.
extern const kernel forage_avx2_kernels[], forage_avx512_kernels[];

// forage_parallel calls work for every item below count, and returns when all are done. Which thread gets an item
// depends on timing, so no two items may write the same number. Results are then the same for any number of threads.
void forage_parallel(const thread_pool *pool, long count, void (*work)(const void *shared, long item), const void *shared);

#endif
