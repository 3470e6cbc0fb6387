// What the kernels' tests share: arrays of exactly their size, so that the sanitizer sees any stray access, and a pool.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../kernels.h"

#define COUNT(list) (sizeof(list) / sizeof *(list))
#define DIMS(...) COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}
#define ARRAYS(...) (array[]){__VA_ARGS__}
#define NUMBERS(...) (double[]){__VA_ARGS__}

static instruction_set set;
static int threads = 3, failures, checks;
static void *owned[1024];
static int owned_count;

static void *own(size_t bytes) { return owned[owned_count++] = calloc(1, bytes); }

static void free_all(void) {
	while (owned_count > 0) free(owned[--owned_count]);
}

static long size(array a) {
	long n = 1;
	for (int i = 0; i < a.rank; i++) n *= a.dims[i];
	return n;
}

static float widened(uint16_t half) {
	uint32_t bits = (uint32_t)half << 16;
	float x;
	memcpy(&x, &bits, 4);
	return x;
}

// rounded is the nearest bfloat16, which has 8 significant bits.
static float rounded(double x) {
	int exponent;
	double fraction = frexp(x, &exponent);
	return ldexp(nearbyint(fraction * 256), exponent - 8);
}

static double get(array a, long i) { return a.is_bfloat16 ? widened(((uint16_t *)a.data)[i]) : ((float *)a.data)[i]; }

static void set_to(array a, long i, double value) {
	float x = a.is_bfloat16 ? rounded(value) : value;
	if (a.is_bfloat16) memcpy((uint16_t *)a.data + i, (char *)&x + 2, 2);
	else ((float *)a.data)[i] = x;
}

// blank is full of NaN, so that a number which a kernel leaves unwritten fails its check.
static array blank(bool is_bfloat16, int rank, const int64_t *dims) {
	array a = {NULL, memcpy(own(8 * rank), dims, 8 * rank), rank, is_bfloat16};
	size_t bytes = size(a) * (is_bfloat16 ? 2 : 4);
	a.data = memset(own(bytes), 0xff, bytes);
	return a;
}

static array like(array a) { return blank(a.is_bfloat16, a.rank, a.dims); }

static array noise(bool is_bfloat16, int rank, const int64_t *dims) {
	array a = blank(is_bfloat16, rank, dims);
	for (long i = 0; i < size(a); i++) set_to(a, i, 4 * drand48() - 2);
	return a;
}

static int32_t *ints(array a) { return a.data; }

static double *zeros(long count) { return own(count * sizeof(double)); }

static void expect(const char *what, array got, const double *want, double tolerance) {
	checks++;
	for (long i = 0; i < size(got); i++) {
		if (fabs(get(got, i) - want[i]) <= tolerance * (1 + fabs(want[i]))) continue;
		printf("set %d, %s: number %ld of %ld is %g, want %g\n", set, what, i, size(got), get(got, i), want[i]);
		failures++;
		return;
	}
}

static void *start(void *task) {
	((void (*)(void *))task)(NULL);
	return NULL;
}

static bool schedule(void *pool, void (*task)(void *)) {
	pthread_t thread;
	return pthread_create(&thread, NULL, start, (void *)task) == 0 && pthread_detach(thread) == 0;
}

static void run(const char *name, const array *in, const array *out, const double *numbers) {
	const kernel *k = set == AVX2 ? forage_avx2_kernels : forage_avx512_kernels;
	while (strcmp(k->name, name) != 0) k++;
	k->run(&(call){in, out, numbers, set, {threads, schedule, NULL}});
}
