// AMX's instructions in plain C, as Intel's manual defines them for tiles of 16 rows of 64 bytes.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local struct {
	int is_configured;
	union { float sums[16][16]; uint16_t halves[16][32]; } tiles[8];
} amx;

static inline void emulated_configure(const uint8_t *config) {
	for (int t = 0; t < 8; t++) {
		if (config[0] != 1 || config[16 + 2 * t] != 64 || config[48 + t] != 16) abort();
	}
	amx.is_configured = 1;
}

static inline void emulated_multiply(int sums, int rows, int lanes) {
	if (!amx.is_configured) abort();
	for (int m = 0; m < 16; m++) for (int k = 0; k < 32; k++) for (int n = 0; n < 16; n++) {
		union { uint32_t bits; float x; } a = {(uint32_t)amx.tiles[rows].halves[m][k] << 16}, b = {(uint32_t)amx.tiles[lanes].halves[k / 2][2 * n + k % 2] << 16};
		amx.tiles[sums].sums[m][n] += a.x * b.x;
	}
}

#define TILE_CONFIGURE(config) emulated_configure((const uint8_t *)&(config))
#define TILE_RELEASE() amx.is_configured = 0
#define TILE_ZERO(t) memset(&amx.tiles[t], 0, sizeof amx.tiles[t])
#define TILE_LOAD(t, from, stride) for (int r = 0; r < 16; r++) memcpy(amx.tiles[t].sums[r], (const char *)(from) + r * (stride), 64)
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(t, to, stride) for (int r = 0; r < 16; r++) memcpy((char *)(to) + r * (stride), amx.tiles[t].sums[r], 64)
#define TILE_MULTIPLY emulated_multiply
