// The kernels for processors with AVX-512: 32 registers of 16 numbers.
//
// The bfloat16 instructions are written as assembly, so that the compiler uses none where it was not asked to.
#ifdef __x86_64__
#include <immintrin.h>

#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,fma"
#define KERNELS forage_avx512_kernels
#define HAS_PAIRS
enum { LANES = 16, TILE_ROWS = 8 };
#include "types.h"

INLINE __mmask16 first_lanes(long count) { return count >= LANES ? 0xffff : (1u << count) - 1; }
INLINE vec load_few(const float *from, long count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
INLINE void store_few(float *to, vec x, long count) { _mm512_mask_storeu_ps(to, first_lanes(count), x); }
INLINE vec broadcast(float x) { return _mm512_set1_ps(x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec larger(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec smaller(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE hvec multiply_bytes(uvec a, uvec b) { return (hvec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b); }

INLINE uvec load_halves(const uint16_t *from, long count) {
	if (count >= LANES) return (uvec)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from));
	return (uvec)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first_lanes(count), from));
}

INLINE void store_halves(uint16_t *to, uvec halves, long count) {
	__m256i packed = _mm512_cvtepi32_epi16((__m512i)halves);
	if (count >= LANES) _mm256_storeu_si256((__m256i *)to, packed);
	else _mm256_mask_storeu_epi16(to, first_lanes(count), packed);
}

INLINE void transpose(vec rows[LANES]) {
	vec t[LANES];
	UNROLL for (int i = 0; i < LANES; i += 2) {
		t[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
		t[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
	}
	UNROLL for (int i = 0; i < LANES; i += 4) UNROLL for (int j = 0; j < 2; j++) {
		rows[i + 2 * j] = _mm512_shuffle_ps(t[i + j], t[i + j + 2], 0x44);
		rows[i + 2 * j + 1] = _mm512_shuffle_ps(t[i + j], t[i + j + 2], 0xee);
	}
	UNROLL for (int i = 0; i < LANES; i += 8) UNROLL for (int j = 0; j < 4; j++) {
		t[i + j] = _mm512_shuffle_f32x4(rows[i + j], rows[i + j + 4], 0x88);
		t[i + j + 4] = _mm512_shuffle_f32x4(rows[i + j], rows[i + j + 4], 0xdd);
	}
	UNROLL for (int i = 0; i < 8; i++) {
		rows[i] = _mm512_shuffle_f32x4(t[i], t[i + 8], 0x88);
		rows[i + 8] = _mm512_shuffle_f32x4(t[i], t[i + 8], 0xdd);
	}
}

// multiply_add_pairs is multiply_add for lanes that each hold two bfloat16, whose two products it adds.
INLINE vec multiply_add_pairs(vec a, vec b, vec c) {
	__asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
	return c;
}

// pair_neighbours rounds the 32 numbers of two vectors to bfloat16, and keeps their order.
INLINE vec pair_neighbours(vec first, vec second) {
	vec pairs;
	__asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first), "v"(second));
	return pairs;
}

// pair_lanes rounds two vectors to bfloat16, and pairs the numbers that were in the same lane.
INLINE vec pair_lanes(vec first, vec second) {
	const ivec lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
	return (vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + LANES) << 16), (__m512i)pair_neighbours(first, second));
}

#include "amx.h"
#include "all.h"
#endif
