// Matrix products, summed in float32.
//
// One operand gives the tiles their rows, and is read where it lies if its type and layout allow. The other is packed into
// panels of lanes, a block at a time that fits the second-level cache. In x·weightᵀ the weight gives the rows, so sampling
// and the forward pass read each weight once and copy none.

enum {
	BAND = 32,               // rows in one item of work
	BLOCK_WORDS = 150000,    // of packed lanes
	DEPTH_IN_PLACE = 2048,   // the most words of a row that are multiplied at once, if it is read where it lies
	DEPTH_MANY_LANES = 768,  // the same, in a gradient's product with a weight, whose many lanes must be packed
	DEPTH_PACKED = 256,      // and if it is packed: a shallow block is wide, so that a band is packed for many lanes
	THIN = 64,               // the most rows or columns that an adapter's factor usually has
	WORTH_SHARING = 1 << 14, // words, below which packing is over before another thread could help
};

// An operand is a matrix, one of whose axes is the product's depth. Its lines are its rows in memory.
typedef struct {
	array values;
	long count, depth; // in numbers
	bool depth_is_minor;
} operand;

typedef struct {
	operand rows, lanes;
	bool pairs, uses_amx, rows_are_words;
	long panel; // lanes
	float *sums;
	bool sums_by_lane; // the result is [lanes, rows], not [rows, lanes]

	// The block at hand.
	float *packed;
	long first_word, words, padded_words, first_lane, lane_count;
	long panels_an_item;
	bool adds;
} multiplication;

// fetch returns a vector of words from a line, with zeros outside the operand. Along the depth, both line and at count words.
INLINE vec fetch(operand o, bool pairs, long line, long at) {
	long lines = o.depth_is_minor ? o.count : o.depth, length = o.depth_is_minor ? o.depth : o.count;
#ifdef HAS_PAIRS
	if (pairs && o.depth_is_minor) {
		long start = line * length + 2 * at, left = line < lines ? length - 2 * at : 0;
		return pair_neighbours(load(o.values, start, left), load(o.values, start + LANES, left - LANES));
	}
	if (pairs) {
		long start = 2 * line * length + at, left = length - at;
		return pair_lanes(load(o.values, start, 2 * line < lines ? left : 0), load(o.values, start + length, 2 * line + 1 < lines ? left : 0));
	}
#endif
	(void)pairs;
	return load(o.values, line * length + at, line < lines ? length - at : 0);
}

// pack_square copies LANES words from each of LANES lines.
INLINE void pack_square(operand o, bool pairs, long line, long at, bool transposes, float *to, long stride) {
	vec square[LANES];
	UNROLL for (int i = 0; i < LANES; i++) square[i] = fetch(o, pairs, line + i, at);
	if (transposes) transpose(square);
	UNROLL for (int i = 0; i < LANES; i++) store_floats(to + i * stride, square[i], LANES);
}

INLINE long padded_lanes(const multiplication *m) { return round_up(m->lane_count, m->uses_amx ? m->panel : LANES); }

// panel_width is that of the panel which holds a lane. The last may be narrower than the others.
INLINE long panel_width(const multiplication *m, long lane) { return least(m->panel, padded_lanes(m) - lane / m->panel * m->panel); }

INLINE float *packed_at(const multiplication *m, long word, long lane) {
	return m->packed + lane / m->panel * m->panel * m->padded_words + word * panel_width(m, lane) + lane % m->panel;
}

// pack_lanes packs LANES lines of the block.
TUNED void pack_lanes(const void *shared, long item) {
	const multiplication *m = shared;
	const operand o = m->lanes;
	long line = item * LANES;
	if (o.depth_is_minor) {
		float *to = packed_at(m, 0, line);
		long width = panel_width(m, line);
		for (long word = 0; word < m->padded_words; word += LANES) {
			pack_square(o, m->pairs, m->first_lane + line, m->first_word + word, true, to + word * width, width);
		}
		return;
	}
	for (long lane = 0; lane < padded_lanes(m); lane += LANES) {
		pack_square(o, m->pairs, m->first_word + line, m->first_lane + lane, false, packed_at(m, line, lane), panel_width(m, lane));
	}
}

// pack_band writes [BAND][stride].
TUNED void pack_band(const multiplication *m, long first_row, float *to, long stride) {
	const operand o = m->rows;
	for (long word = 0; !o.depth_is_minor && word < m->padded_words; word += LANES) {
		for (long row = 0; row < BAND; row += LANES) {
			pack_square(o, m->pairs, m->first_word + word, first_row + row, true, to + row * stride + word, stride);
		}
	}
	for (long row = 0; o.depth_is_minor && row < BAND; row++) {
		// Widening weights is most of a thin product's work, so whole vectors of them go without fetch's tests.
		bool widens = o.values.is_bfloat16 && !m->pairs && first_row + row < o.count;
		long whole = widens ? m->words / LANES * LANES : 0, start = (first_row + row) * o.depth + m->first_word;
		for (long word = 0; word < whole; word += LANES) {
			uvec halves = load_halves((const uint16_t *)o.values.data + start + word, LANES);
			store_floats(to + row * stride + word, (vec)(halves << 16), LANES);
		}
		for (long word = whole; word < m->padded_words; word += LANES) {
			store_floats(to + row * stride + word, fetch(o, m->pairs, first_row + row, m->first_word + word), LANES);
		}
	}
}

INLINE void put(float *to, vec x, long count, bool adds) { store_floats(to, adds ? x + load_floats(to, count) : x, count); }

// put_sums moves a band's sums for one panel, [BAND][PANEL], to their place in the result.
TUNED void put_sums(const multiplication *m, const float *sums, long first_row, long rows, long first_lane, long lanes) {
	for (long row = 0; !m->sums_by_lane && row < rows; row++) {
		float *to = m->sums + (first_row + row) * m->lanes.count + first_lane;
		for (long lane = 0; lane < lanes; lane += LANES) put(to + lane, load_floats(sums + row * PANEL + lane, LANES), lanes - lane, m->adds);
	}
	for (long lane = 0; m->sums_by_lane && lane < lanes; lane += LANES) {
		for (long row = 0; row < rows; row += LANES) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) square[i] = load_floats(sums + (row + i) * PANEL + lane, LANES);
			transpose(square);
			float *to = m->sums + (first_lane + lane) * m->rows.count + first_row + row;
			UNROLL for (int i = 0; i < LANES; i++) {
				if (lane + i < lanes) put(to + i * m->rows.count, square[i], rows - row, m->adds);
			}
		}
	}
}

// prefetch_sums asks for the place of a band's sums for one panel. It is scattered over many lines of the result,
// which a processor's own prefetching does not follow.
INLINE void prefetch_sums(const multiplication *m, long first_row, long rows, long first_lane, long lanes) {
	const array result = {.data = m->sums};
	for (long row = 0; !m->sums_by_lane && row < rows; row++) prefetch(result, (first_row + row) * m->lanes.count + first_lane, lanes);
	for (long lane = 0; m->sums_by_lane && lane < lanes; lane++) prefetch(result, (first_lane + lane) * m->rows.count + first_row, rows);
}

// is_direct reports whether a panel's tiles can write the result themselves.
INLINE bool is_direct(const multiplication *m, long rows, long lanes) {
	if (m->sums_by_lane) return false;
	if (m->uses_amx) return rows == BAND && lanes == m->panel && !m->adds;
	return rows % TILE_ROWS == 0 && lanes % LANES == 0;
}

INLINE void multiply_into_sums(const multiplication *m, tile t, long rows, long lanes) {
#ifdef HAS_PAIRS
	if (m->uses_amx) {
		amx_multiply(t.rows, t.row_stride, t.lanes, t.depth, t.sums, t.sum_stride, t.upcoming);
		return;
	}
#endif
	multiply_tiles(t, m->pairs, rows, divide_up(lanes, LANES));
}

// multiply_panel takes a tile that has the band's rows, and nothing else yet.
INLINE void multiply_panel(const multiplication *m, tile t, long first_row, long rows, long lane) {
	long lanes = least(m->panel, m->lane_count - lane), first_lane = m->first_lane + lane;
	t.lanes = packed_at(m, 0, lane);
	t.lane_step = panel_width(m, lane);
	if (is_direct(m, rows, lanes)) {
		t.sums = m->sums + first_row * m->lanes.count + first_lane;
		t.sum_stride = m->lanes.count;
		t.adds = m->adds;
		if (m->uses_amx) prefetch_sums(m, first_row, rows, first_lane, lanes);
		multiply_into_sums(m, t, rows, lanes);
		return;
	}
	vec sums[BAND * TILE_VECTORS];
	t.sums = (float *)sums;
	t.sum_stride = PANEL;
	prefetch_sums(m, first_row, rows, first_lane, lanes);
	multiply_into_sums(m, t, rows, lanes);
	put_sums(m, t.sums, first_row, rows, first_lane, lanes);
}

INLINE long items_a_band(const multiplication *m) { return divide_up(m->lane_count, m->panels_an_item * m->panel); }

TUNED void multiply_band(const void *shared, long item) {
	const multiplication *m = shared;
	long first_row = item / items_a_band(m) * BAND, rows = least(BAND, m->rows.count - first_row);
	long lane = item % items_a_band(m) * m->panels_an_item * m->panel;
	long end = least(lane + m->panels_an_item * m->panel, m->lane_count);

	bool is_in_place = m->rows_are_words && rows == BAND;
	vec band[is_in_place ? 1 : BAND * (m->padded_words / LANES + 1)];
	tile t = {.rows = (float *)band, .row_stride = m->padded_words + LANES, .row_step = 1, .depth = m->words};
	if (is_in_place) {
		t.row_stride = m->rows.depth >> m->pairs;
		t.rows = (const float *)m->rows.values.data + first_row * t.row_stride + m->first_word;
	} else {
		pack_band(m, first_row, (float *)band, t.row_stride);
	}
	// Whole rows follow each other in memory. What comes next is a tile's rows or, where a band is read at once, a band's.
	if (m->rows.depth_is_minor && m->words << m->pairs >= m->rows.depth) {
		long next_row = first_row + (is_in_place && !m->uses_amx ? TALL_ROWS : BAND);
		t.upcoming = (const float *)address_of(m->rows.values, next_row * m->rows.depth);
	}
#ifdef HAS_PAIRS
	if (m->uses_amx) TILE_CONFIGURE(square_tiles);
#endif
	for (; lane < end; lane += m->panel) {
		multiply_panel(m, t, first_row, rows, lane);
		t.upcoming = NULL;
	}
#ifdef HAS_PAIRS
	if (m->uses_amx) TILE_RELEASE();
#endif
}

TUNED void multiply_block(const thread_pool *pool, multiplication *m) {
	const thread_pool alone = {.threads = 1};
	long lines = m->lanes.depth_is_minor ? padded_lanes(m) : m->padded_words;
	forage_parallel(m->words * m->lane_count < WORTH_SHARING ? &alone : pool, lines / LANES, pack_lanes, m);

	long bands = divide_up(m->rows.count, BAND);
	m->panels_an_item = bands >= 4 * pool->threads || m->lane_count <= THIN ? divide_up(m->lane_count, m->panel) : 2;
	forage_parallel(m->words * m->lane_count * bands < WORTH_SHARING ? &alone : pool, bands * items_a_band(m), multiply_band, m);
}

// even_share returns the size of the fewest equal parts, of whole units and about a limit at most, that cover n.
static inline long even_share(long n, long limit, long unit) { return round_up(divide_up(n, divide_up(n, limit)), unit); }

static inline operand operand_of(array a, int depth_axis) {
	return (operand){a, a.dims[1 - depth_axis], a.dims[depth_axis], depth_axis == 1};
}

// multiply contracts an axis of in[0] with one of in[1]. The numbers are those axes, and whether both may be rounded to bfloat16.
TUNED void multiply(const call *c, float *sums, bool adds) {
	operand a = operand_of(c->in[0], (int)c->numbers[0]), b = operand_of(c->in[1], (int)c->numbers[1]);
	multiplication m = {.rows = a, .lanes = b, .sums = sums};
	bool b_is_thin = least(b.count, b.depth) <= THIN && a.count > THIN;
	if (b.depth_is_minor && !b_is_thin) m = (multiplication){.rows = b, .lanes = a, .sums = sums, .sums_by_lane = true};
	m.panel = PANEL;
	long unit = 1; // of the depth, in numbers
#ifdef HAS_PAIRS
	m.pairs = c->numbers[2] && c->set >= AVX512_BF16;
	m.uses_amx = m.pairs && c->set == AMX;
	unit = m.uses_amx ? 2 * AMX_SIDE : 1 + m.pairs;
	if (m.uses_amx) m.panel = AMX_PANEL;
#endif
	m.rows_are_words = m.rows.depth_is_minor && m.rows.values.is_bfloat16 == m.pairs && a.depth % unit == 0;

	long words = divide_up(a.depth, 1 + m.pairs);
	long most_words = m.sums_by_lane ? DEPTH_IN_PLACE : m.rows_are_words ? DEPTH_MANY_LANES : DEPTH_PACKED;
	long words_a_block = even_share(words, most_words, LANES);
	long lanes_a_block = even_share(m.lanes.count, BLOCK_WORDS / words_a_block / m.panel * m.panel, m.panel);
	vec packed[words_a_block * lanes_a_block / LANES];
	m.packed = (float *)packed;
	for (m.first_word = 0; m.first_word < words; m.first_word += words_a_block) {
		m.words = least(words_a_block, words - m.first_word);
		m.padded_words = round_up(m.words, LANES);
		m.adds = adds || m.first_word > 0;
		for (m.first_lane = 0; m.first_lane < m.lanes.count; m.first_lane += lanes_a_block) {
			m.lane_count = least(lanes_a_block, m.lanes.count - m.first_lane);
			multiply_block(&c->pool, &m);
		}
	}
}

// product: a, b → their product.
TUNED void product(const call *c) { multiply(c, c->out[0].data, false); }

// add_product: a, b, total → total, in place, with the product added.
TUNED void add_product(const call *c) { multiply(c, c->out[0].data, true); }
