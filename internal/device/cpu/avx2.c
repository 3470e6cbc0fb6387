// The kernels for processors with AVX2 and FMA: 16 registers of 8 numbers.
#ifdef __x86_64__
#include <immintrin.h>

#define TARGET "avx2,fma"
#define KERNELS forage_avx2_kernels
enum { LANES = 8, TILE_ROWS = 4 };
#include "types.h"

INLINE __m256i first_lanes(long count) { return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)); }
INLINE vec load_few(const float *from, long count) { return _mm256_maskload_ps(from, first_lanes(count)); }
INLINE void store_few(float *to, vec x, long count) { _mm256_maskstore_ps(to, first_lanes(count), x); }
INLINE vec broadcast(float x) { return _mm256_set1_ps(x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec larger(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec smaller(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }

// multiply_bytes multiplies unsigned bytes by signed ones, and adds the products in neighbouring pairs.
INLINE hvec multiply_bytes(uvec a, uvec b) { return (hvec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b); }

INLINE uvec load_halves(const uint16_t *from, long count) {
	if (count >= LANES) return (uvec)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from));
	uvec halves = {0};
	for (long i = 0; i < count; i++) halves[i] = from[i];
	return halves;
}

INLINE void store_halves(uint16_t *to, uvec halves, long count) {
	__m128i packed = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)halves), _mm256_extracti128_si256((__m256i)halves, 1));
	if (count >= LANES) _mm_storeu_si128((__m128i *)to, packed);
	else memcpy(to, &packed, count * sizeof *to);
}

INLINE void transpose(vec rows[LANES]) {
	vec pairs[LANES], fours[LANES];
	UNROLL for (int i = 0; i < LANES; i += 2) {
		pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
		pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
	}
	UNROLL for (int i = 0; i < LANES; i += 4) UNROLL for (int j = 0; j < 2; j++) {
		fours[i + 2 * j] = _mm256_shuffle_ps(pairs[i + j], pairs[i + j + 2], 0x44);
		fours[i + 2 * j + 1] = _mm256_shuffle_ps(pairs[i + j], pairs[i + j + 2], 0xee);
	}
	UNROLL for (int i = 0; i < 4; i++) {
		rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
		rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
	}
}

#include "all.h"
#endif
