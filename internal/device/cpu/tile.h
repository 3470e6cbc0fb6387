// The inner loop of every product: a tile of sums that stays in registers.
//
// A tile has TILE_ROWS rows of up to TILE_VECTORS vectors. At each step of the depth, one word for each row is broadcast,
// and multiplied by vectors that all the rows share. A word is a float32, or a pair of bfloat16 that are neighbours in depth.

enum {
	TILE_VECTORS = 3,
	PANEL = TILE_VECTORS * LANES,
	TALL_ROWS = 8,                      // of a tile of one vector: with fewer sums, each multiplication would wait for the one before
	STEPS_AHEAD = LANES == 16 ? 16 : 0, // at which lanes are prefetched, if a vector fills a line of the cache
};

// All strides count words.
typedef struct {
	const float *rows;
	long row_stride, row_step; // to the next row, and to the next step
	const float *lanes;
	long lane_step;
	long depth;
	float *sums;
	long sum_stride;
	bool adds; // to the sums that are there
	// Memory that is needed soon is prefetched meanwhile, a word for each row a step.
	const float *upcoming;
} tile;

INLINE vec fused_step(bool pairs, vec a, vec b, vec sum) {
#ifdef HAS_PAIRS
	if (pairs) return multiply_add_pairs(a, b, sum);
#endif
	(void)pairs;
	return multiply_add(a, b, sum);
}

// The compiler makes a loop of this for each value of the last three arguments.
INLINE void tile_loop(const tile *t, bool pairs, int height, int vectors) {
	vec sums[TALL_ROWS][TILE_VECTORS];
	UNROLL for (int r = 0; r < height; r++) UNROLL for (int v = 0; v < vectors; v++) {
		sums[r][v] = (vec){0};
		if (t->adds) __builtin_prefetch(t->sums + r * t->sum_stride + v * LANES, 1);
	}
	const float *rows = t->rows, *lanes = t->lanes, *upcoming = t->upcoming ? t->upcoming : t->lanes;
	const long row_stride = t->row_stride, row_step = t->row_step, lane_step = t->lane_step;
	for (long left = t->depth; left > 0; left--) {
		vec shared[TILE_VECTORS];
		UNROLL for (int v = 0; v < vectors; v++) shared[v] = load_floats(lanes + v * LANES, LANES);
		UNROLL for (int v = 0; STEPS_AHEAD > 0 && v < vectors; v++) __builtin_prefetch(lanes + STEPS_AHEAD * lane_step + v * LANES);
		__builtin_prefetch(upcoming, 0, 2);
		UNROLL for (int r = 0; r < height; r++) {
			vec word = broadcast(rows[r * row_stride]);
			UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = fused_step(pairs, word, shared[v], sums[r][v]);
		}
		rows += row_step;
		lanes += lane_step;
		upcoming += height;
	}
	UNROLL for (int r = 0; r < height; r++) UNROLL for (int v = 0; v < vectors; v++) {
		float *to = t->sums + r * t->sum_stride + v * LANES;
		store_floats(to, t->adds ? sums[r][v] + load_floats(to, LANES) : sums[r][v], LANES);
	}
}

// tile_column takes a column of tiles, as many as cover the rows.
INLINE void tile_column(tile t, bool pairs, long rows, int height, int vectors) {
	for (long row = 0; row < rows; row += height) {
		tile_loop(&t, pairs, height, vectors);
		t.rows += height * t.row_stride;
		t.sums += height * t.sum_stride;
		if (t.upcoming) t.upcoming += height * t.row_stride;
	}
}

INLINE void column_of_width(tile t, bool pairs, long rows, long vectors) {
	if (vectors == 3) tile_column(t, pairs, rows, TILE_ROWS, 3);
	else if (vectors == 2) tile_column(t, pairs, rows, TILE_ROWS, 2);
	else if (rows % TALL_ROWS == 0) tile_column(t, pairs, rows, TALL_ROWS, 1);
	else tile_column(t, pairs, rows, TILE_ROWS, 1);
}

TUNED __attribute__((noinline)) void multiply_tiles(tile t, bool pairs, long rows, long vectors) {
#ifdef HAS_PAIRS
	if (pairs) {
		column_of_width(t, true, rows, vectors);
		return;
	}
#endif
	(void)pairs;
	column_of_width(t, false, rows, vectors);
}
