// Attention for a panel of queries that share a key-value head, over blocks of keys, in float32.
//
// The queries lie across the lanes, so a softmax never has to cross them. A panel's queries are consecutive among the
// (token, head of the group) pairs. Keys and values are taken a block at a time, which fits the first-level cache.

enum { BLOCK_KEYS = 64 };

typedef struct {
	long heads, kv_heads, group, dim;
	long width; // dim, in whole vectors
	float scale;
} head_shape;

static inline head_shape head_shape_of(array q, array k) {
	long heads = q.dims[1], kv_heads = k.dims[1], dim = q.dims[2];
	return (head_shape){heads, kv_heads, heads / kv_heads, dim, round_up(dim, LANES), 1 / sqrtf(dim)};
}

typedef struct {
	long count, vectors, kv_head;
	long heads[PANEL];        // of each query, counted through all tokens
	ivec times[TILE_VECTORS]; // a query sees the keys whose span holds its time; -1 for a lane of padding
	int32_t earliest, latest;
} query_panel;

// panel_of takes up to a panel of the queries of some tokens, from the first query on. Times count up from the first token's.
TUNED query_panel panel_of(head_shape s, long kv_head, long first_token, long tokens, long first_query, long first_time) {
	query_panel p = {.count = least(PANEL, tokens * s.group - first_query), .kv_head = kv_head};
	p.vectors = divide_up(p.count, LANES);
	for (long i = 0; i < PANEL; i++) {
		long token = (first_query + i) / s.group;
		p.heads[i] = (first_token + token) * s.heads + kv_head * s.group + (first_query + i) % s.group;
		p.times[i / LANES][i % LANES] = i < p.count ? first_time + token : -1;
	}
	p.earliest = first_time + first_query / s.group;
	p.latest = first_time + (first_query + p.count - 1) / s.group;
	return p;
}

// A key_list is either a block's list of tree tokens, or a row's table of pages.
typedef struct {
	array keys, values;
	long count;
	const int32_t *visible, *ends;
	const int32_t *table;
	long page;
} key_list;

typedef struct {
	long count;
	const float *keys, *values; // [BLOCK_KEYS][stride]
	long stride;
	bool is_in_place;
	float *copies; // [2][BLOCK_KEYS][width], for keys and values that cannot be read where they lie
	long rows[BLOCK_KEYS];
	int32_t firsts[BLOCK_KEYS], ends[BLOCK_KEYS]; // the span of times that see each key
} key_block;

// gather fills a block with the keys from *next on that any of the queries sees. Neighbouring keys in float32 that make
// whole tiles are read where they lie. Others are copied, and padded with unseen keys to whole tiles.
TUNED bool gather(head_shape s, const key_list *list, const query_panel *p, long *next, key_block *b) {
	for (b->count = 0; *next < list->count && b->count < BLOCK_KEYS; ++*next) {
		long i = *next;
		int32_t first = list->table ? i : list->visible[i], end = list->table ? INT32_MAX : list->ends[i];
		if (first > p->latest || end <= p->earliest) continue;
		b->rows[b->count] = list->table ? list->table[(uint32_t)i / (uint32_t)list->page] * list->page + (uint32_t)i % (uint32_t)list->page : first;
		b->firsts[b->count] = first;
		b->ends[b->count++] = end;
	}
	if (b->count == 0) return false;
	b->is_in_place = !list->keys.is_bfloat16 && s.dim == s.width && b->count % TILE_ROWS == 0;
	for (long j = 0; j < b->count; j++) b->is_in_place &= b->rows[j] == b->rows[0] + j;
	if (b->is_in_place) {
		long at = (b->rows[0] * s.kv_heads + p->kv_head) * s.dim;
		b->keys = (const float *)list->keys.data + at;
		b->values = (const float *)list->values.data + at;
		b->stride = s.kv_heads * s.dim;
		return true;
	}
	float *keys = b->copies, *values = keys + BLOCK_KEYS * s.width;
	b->keys = keys;
	b->values = values;
	b->stride = s.width;
	for (long j = 0; j < round_up(b->count, TILE_ROWS); j++) {
		bool is_key = j < b->count;
		long at = is_key ? (b->rows[j] * s.kv_heads + p->kv_head) * s.dim : 0;
		if (!is_key) b->firsts[j] = b->ends[j] = 0;
		for (long d = 0; d < s.dim; d += LANES) {
			store_floats(keys + j * s.width + d, load(list->keys, at + d, is_key ? s.dim - d : 0), LANES);
			store_floats(values + j * s.width + d, load(list->values, at + d, is_key ? s.dim - d : 0), LANES);
		}
	}
	return true;
}

INLINE ivec sees(const query_panel *p, long v, const key_block *b, long key) {
	return (p->times[v] >= b->firsts[key]) & (p->times[v] < b->ends[key]);
}

// to_lanes reads the panel's heads of an array, times a factor, into [width][PANEL].
TUNED void to_lanes(head_shape s, const query_panel *p, array from, float factor, vec *lanes) {
	for (long v = 0; v < p->vectors; v++) {
		for (long d = 0; d < s.dim; d += LANES) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) {
				square[i] = factor * load(from, p->heads[v * LANES + i] * s.dim + d, v * LANES + i < p->count ? s.dim - d : 0);
			}
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) lanes[(d + i) * TILE_VECTORS + v] = square[i];
		}
	}
}

// from_lanes undoes to_lanes, with a factor for each query.
TUNED void from_lanes(head_shape s, const query_panel *p, const vec *lanes, const vec *factors, array to) {
	for (long v = 0; v < p->vectors; v++) {
		for (long d = 0; d < s.dim; d += LANES) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) square[i] = factors[v] * lanes[(d + i) * TILE_VECTORS + v];
			transpose(square);
			for (long i = 0; i < least(LANES, p->count - v * LANES); i++) store(to, p->heads[v * LANES + i] * s.dim + d, square[i], s.dim - d);
		}
	}
}

// match multiplies a block's keys or values by queries in lanes, into [BLOCK_KEYS][PANEL].
INLINE void match(head_shape s, const query_panel *p, const key_block *b, const float *block, const vec *queries, vec *scores) {
	tile t = {block, b->stride, 1, (const float *)queries, PANEL, s.dim, (float *)scores, PANEL, false, NULL};
	multiply_tiles(t, false, b->count, p->vectors);
}

// mix adds a block's keys or values, by weights that are laid out like scores, to sums [width][PANEL].
INLINE void mix(head_shape s, const query_panel *p, const key_block *b, const float *block, const vec *weights, vec *sums) {
	tile t = {block, 1, b->stride, (const float *)weights, PANEL, b->count, (float *)sums, PANEL, true, NULL};
	multiply_tiles(t, false, s.dim, p->vectors);
}

// attend writes the panel's results and, unless log_masses is NULL, the logarithm of each softmax's denominator.
TUNED void attend(head_shape s, const query_panel *p, const key_list *list, array q, array out, float *log_masses) {
	vec queries[s.width * TILE_VECTORS], sums[s.width * TILE_VECTORS], scores[BLOCK_KEYS * TILE_VECTORS];
	vec copies[2 * BLOCK_KEYS * s.width / LANES];
	vec peaks[TILE_VECTORS], masses[TILE_VECTORS] = {0};
	key_block b = {.copies = (float *)copies};
	to_lanes(s, p, q, s.scale, queries);
	memset(sums, 0, sizeof sums);
	for (long v = 0; v < TILE_VECTORS; v++) peaks[v] = broadcast(HIDDEN);

	for (long next = 0; gather(s, list, p, &next, &b);) {
		match(s, p, &b, b.keys, queries, scores);
		for (long v = 0; v < p->vectors; v++) {
			vec peak = peaks[v];
			for (long j = 0; j < b.count; j++) {
				vec *score = &scores[j * TILE_VECTORS + v];
				*score = choose(sees(p, v, &b, j), *score, broadcast(HIDDEN));
				peak = larger(peak, *score);
			}
			// What a query summed before it saw its first key fades to 0 here.
			vec fade = exponential(peaks[v] - peak), mass = {0};
			for (long j = 0; j < b.count; j++) {
				vec *score = &scores[j * TILE_VECTORS + v];
				*score = exponential(*score - peak);
				mass += *score;
			}
			for (long d = 0; d < s.dim; d++) sums[d * TILE_VECTORS + v] *= fade;
			masses[v] = masses[v] * fade + mass;
			peaks[v] = peak;
		}
		mix(s, p, &b, b.values, scores, sums);
	}

	for (long i = 0; log_masses && i < p->count; i++) log_masses[p->heads[i]] = peaks[i / LANES][i % LANES] + logf(masses[i / LANES][i % LANES]);
	for (long v = 0; v < p->vectors; v++) masses[v] = 1 / masses[v];
	from_lanes(s, p, sums, masses, out);
}
