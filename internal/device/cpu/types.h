// The compiler's vector types, for the TARGET and the LANES of the file that includes this.
#include <math.h>
#include <string.h>

#include "kernels.h"

#define TUNED static __attribute__((target(TARGET)))
#define INLINE TUNED inline __attribute__((always_inline))
#ifdef __SANITIZE_ADDRESS__
#define UNROLL // or the checks of every access would take minutes to compile
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef int16_t hvec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

static inline long least(long a, long b) { return a < b ? a : b; }
static inline long most(long a, long b) { return a > b ? a : b; }
static inline long divide_up(long n, long unit) { return (n + unit - 1) / unit; }
static inline long round_up(long n, long unit) { return divide_up(n, unit) * unit; }

static inline long last_dim(array a) { return a.dims[a.rank - 1]; }

static inline long size_of(array a) {
	long size = 1;
	for (int axis = 0; axis < a.rank; axis++) size *= a.dims[axis];
	return size;
}
