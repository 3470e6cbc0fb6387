// A product of 32 rows by 32 lanes in AMX's tile registers, each of which holds 16 rows of 16 words.

// A test defines these first, to run the rest on a processor without AMX.
#ifndef TILE_CONFIGURE
#define TILE_CONFIGURE(config) __asm__ volatile("ldtilecfg %0" ::"m"(config))
#define TILE_RELEASE() __asm__ volatile("tilerelease")
#define TILE_ZERO(t) __asm__ volatile("tilezero %%tmm" #t ::)
#define TILE_LOAD(t, from, stride) __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t ::"r"(from), "r"((long)(stride)) : "memory")
#define TILE_STREAM(t, from, stride) __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #t ::"r"(from), "r"((long)(stride)) : "memory")
#define TILE_STORE(t, to, stride) __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" ::"r"(to), "r"((long)(stride)) : "memory")
#define TILE_MULTIPLY(sums, rows, lanes) __asm__ volatile("tdpbf16ps %%tmm" #lanes ", %%tmm" #rows ", %%tmm" #sums ::)
#endif

enum { AMX_SIDE = 16, AMX_PANEL = 2 * AMX_SIDE };

typedef struct {
	uint8_t palette, start_row, reserved[14];
	uint16_t row_bytes[16];
	uint8_t rows[16];
} amx_config;

static const amx_config square_tiles = {
	.palette = 1,
	.row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
	.rows = {16, 16, 16, 16, 16, 16, 16, 16},
};

// amx_multiply writes sums, [32][sum_stride]. The lanes are [depth][32], and the depth is read up to a multiple of 16 words.
// The lanes are streamed past the first-level cache, so that the rows stay there for the next panel.
// Unless upcoming is NULL, as much memory as the rows take is prefetched from there on.
INLINE void amx_multiply(const float *rows, long row_stride, const float *lanes, long depth, float *sums, long sum_stride, const float *upcoming) {
	TILE_ZERO(0);
	TILE_ZERO(1);
	TILE_ZERO(2);
	TILE_ZERO(3);
	for (long k = 0; k < depth; k += AMX_SIDE) {
		for (long line = 0; upcoming && line < AMX_PANEL; line++) __builtin_prefetch(upcoming + k * AMX_PANEL + line * AMX_SIDE, 0, 2);
		TILE_LOAD(4, rows + k, 4 * row_stride);
		TILE_STREAM(6, lanes + k * AMX_PANEL, 4 * AMX_PANEL);
		TILE_MULTIPLY(0, 4, 6);
		TILE_STREAM(7, lanes + k * AMX_PANEL + AMX_SIDE, 4 * AMX_PANEL);
		TILE_MULTIPLY(1, 4, 7);
		TILE_LOAD(5, rows + AMX_SIDE * row_stride + k, 4 * row_stride);
		TILE_MULTIPLY(2, 5, 6);
		TILE_MULTIPLY(3, 5, 7);
	}
	float *lower = sums + AMX_SIDE * sum_stride;
	TILE_STORE(0, sums, 4 * sum_stride);
	TILE_STORE(1, sums + AMX_SIDE, 4 * sum_stride);
	TILE_STORE(2, lower, 4 * sum_stride);
	TILE_STORE(3, lower + AMX_SIDE, 4 * sum_stride);
}
