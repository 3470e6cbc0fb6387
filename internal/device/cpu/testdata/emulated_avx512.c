// What avx512.c gives the kernels, in plain C, so that a processor with only AVX2 can test them at 16 lanes, in pairs and in tiles.
#include "emulated_amx.h"

#define TARGET "avx2,fma"
#define KERNELS forage_avx512_kernels
#define HAS_PAIRS
enum { LANES = 16, TILE_ROWS = 8 };
#include "../types.h"

#define EMULATED TUNED __attribute__((noinline))
#define EACH_LANE for (int i = 0; i < LANES; i++)

EMULATED vec load_few(const float *from, long count) {
	vec x = {0};
	EACH_LANE if (i < count) x[i] = from[i];
	return x;
}

EMULATED void store_few(float *to, vec x, long count) { EACH_LANE if (i < count) to[i] = x[i]; }

EMULATED uvec load_halves(const uint16_t *from, long count) {
	uvec halves = {0};
	EACH_LANE if (i < count) halves[i] = from[i];
	return halves;
}

EMULATED void store_halves(uint16_t *to, uvec halves, long count) { EACH_LANE if (i < count) to[i] = halves[i]; }

// broadcast copies bits, since a word may be a pair.
INLINE vec broadcast(float x) {
	uint32_t bits;
	memcpy(&bits, &x, sizeof bits);
	return (vec)((uvec){0} + bits);
}

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }

EMULATED vec larger(vec a, vec b) {
	EACH_LANE a[i] = a[i] > b[i] ? a[i] : b[i];
	return a;
}

EMULATED vec smaller(vec a, vec b) {
	EACH_LANE a[i] = a[i] < b[i] ? a[i] : b[i];
	return a;
}

EMULATED vec square_root(vec x) {
	EACH_LANE x[i] = sqrtf(x[i]);
	return x;
}

EMULATED hvec multiply_bytes(uvec a, uvec b) {
	hvec sums = {0};
	for (int i = 0; i < 4 * LANES; i++) sums[i / 2] += ((uint8_t *)&a)[i] * ((int8_t *)&b)[i];
	return sums;
}

EMULATED void transpose(vec rows[LANES]) {
	vec old[LANES];
	memcpy(old, rows, sizeof old);
	EACH_LANE for (int j = 0; j < LANES; j++) rows[i][j] = old[j][i];
}

INLINE vec multiply_add_pairs(vec a, vec b, vec c) {
	vec firsts = (vec)((uvec)a << 16) * (vec)((uvec)b << 16);
	vec seconds = (vec)((uvec)a & 0xffff0000) * (vec)((uvec)b & 0xffff0000);
	return c + firsts + seconds;
}

INLINE uvec to_halves(vec x) { return ((uvec)x + 0x7fff + ((uvec)x >> 16 & 1)) >> 16; }

EMULATED vec pair_neighbours(vec first, vec second) {
	uint16_t halves[2 * LANES];
	store_halves(halves, to_halves(first), LANES);
	store_halves(halves + LANES, to_halves(second), LANES);
	vec pairs;
	memcpy(&pairs, halves, sizeof pairs);
	return pairs;
}

INLINE vec pair_lanes(vec first, vec second) { return (vec)(to_halves(first) | to_halves(second) << 16); }

#include "../amx.h"
#include "../all.h"

const kernel forage_avx2_kernels[] = {{0}};
