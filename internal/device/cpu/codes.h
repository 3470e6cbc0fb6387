// The scan of 2-bit codes, in whole numbers. Rows of codes lie across the lanes, with four dimensions in each lane.

enum {
	CODE_VECTORS = 2,
	CODE_ROWS = CODE_VECTORS * LANES,
	QUERIES_AT_ONCE = 4,
	QUERIES_AN_ITEM = 128,
	STEPS_IN_HALVES = 40, // each adds up to 2 × 3 × 127 to a sum of 16 bits
};

// unpack_codes gives each code of CODE_ROWS rows a byte, in the order of the dimensions: [4 × words][CODE_VECTORS].
TUNED void unpack_codes(const float *rows, long words, uvec *unpacked) {
	for (long v = 0; v < CODE_VECTORS; v++) for (long word = 0; word < words; word += LANES) {
		vec square[LANES];
		UNROLL for (int i = 0; i < LANES; i++) square[i] = load_floats(rows + (v * LANES + i) * words + word, words - word);
		transpose(square);
		for (long i = 0; i < least(LANES, words - word); i++) UNROLL for (int quarter = 0; quarter < 4; quarter++) {
			unpacked[(quarter * words + word + i) * CODE_VECTORS + v] = (uvec)square[i] >> 2 * quarter & 0x03030303;
		}
	}
}

// match_codes multiplies unpacked rows by QUERIES_AT_ONCE queries, each of so many words.
INLINE void match_codes(const uvec *unpacked, const uint32_t *queries, long steps, ivec totals[QUERIES_AT_ONCE][CODE_VECTORS]) {
	for (long first = 0; first < steps; first += STEPS_IN_HALVES) {
		hvec sums[QUERIES_AT_ONCE][CODE_VECTORS] = {0};
		for (long step = first; step < least(first + STEPS_IN_HALVES, steps); step++) {
			UNROLL for (int q = 0; q < QUERIES_AT_ONCE; q++) {
				uvec word = (uvec){0} + queries[q * steps + step];
				UNROLL for (int v = 0; v < CODE_VECTORS; v++) sums[q][v] += multiply_bytes(unpacked[step * CODE_VECTORS + v], word);
			}
		}
		UNROLL for (int q = 0; q < QUERIES_AT_ONCE; q++) UNROLL for (int v = 0; v < CODE_VECTORS; v++) {
			totals[q][v] += ((ivec)sums[q][v] >> 16) + ((ivec)((uvec)sums[q][v] << 16) >> 16);
		}
	}
}

// scan_bins takes CODE_ROWS bins of one tile, for some of the queries.
TUNED void scan_bins(const void *shared, long item) {
	const call *c = shared;
	long tiles = c->in[0].dims[0], rows = c->in[0].dims[1], words = c->in[0].dims[2] / 4, bins = c->out[0].dims[2];
	long queries = c->in[2].dims[0], shares = divide_up(queries, QUERIES_AN_ITEM);
	long first_query = item % shares * QUERIES_AN_ITEM, count = least(QUERIES_AN_ITEM, queries - first_query);
	long tile = item / shares * CODE_ROWS / bins, bin = item / shares * CODE_ROWS % bins;
	const float *factors = (const float *)c->in[1].data + tile * 2 * rows, *scales = (const float *)c->in[3].data + 2 * first_query;

	uvec unpacked[4 * words * CODE_VECTORS];
	vec peaks[QUERIES_AN_ITEM][CODE_VECTORS], places[QUERIES_AN_ITEM][CODE_VECTORS];
	for (long place = 0, row = bin; row < rows; place++, row += bins) {
		unpack_codes((const float *)c->in[0].data + (tile * rows + row) * words, words, unpacked);
		if (row + bins < rows) prefetch(c->in[0], (tile * rows + row + bins) * words, CODE_ROWS * words);
		for (long query = 0; query < count; query += QUERIES_AT_ONCE) {
			ivec totals[QUERIES_AT_ONCE][CODE_VECTORS] = {0};
			match_codes(unpacked, (const uint32_t *)c->in[2].data + (first_query + query) * 4 * words, 4 * words, totals);
			for (long q = query; q < query + QUERIES_AT_ONCE; q++) UNROLL for (int v = 0; v < CODE_VECTORS; v++) {
				vec product = (__builtin_convertvector(totals[q - query][v], vec) - scales[2 * q + 1]) * scales[2 * q];
				const float *own = factors + row + v * LANES;
				vec score = multiply_add(product, load_floats(own, LANES), load_floats(own + rows, LANES));
				ivec is_best = place == 0 ? ~(ivec){0} : score > peaks[q][v];
				peaks[q][v] = choose(is_best, score, peaks[q][v]);
				places[q][v] = choose(is_best, (vec)((ivec){0} + (int32_t)place), places[q][v]);
			}
		}
	}
	for (long q = 0; q < count; q++) {
		long at = ((first_query + q) * tiles + tile) * bins + bin;
		memcpy((float *)c->out[0].data + at, peaks[q], sizeof peaks[q]);
		memcpy((int32_t *)c->out[1].data + at, places[q], sizeof places[q]);
	}
}

// code_peaks: codes, factors, queries, scales → peaks, places, all as ops.CodePeaks describes them.
TUNED void code_peaks(const call *c) {
	long groups = c->out[0].dims[1] * c->out[0].dims[2] / CODE_ROWS;
	forage_parallel(&c->pool, groups * divide_up(c->in[2].dims[0], QUERIES_AN_ITEM), scan_bins, c);
}
