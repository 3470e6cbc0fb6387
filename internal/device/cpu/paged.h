// Attention over a paged cache, which the kernel also writes.

enum { RUN_KEYS = 256 }; // whose scores a single token holds at once

typedef struct {
	head_shape s;
	array q, k, v, keys, values, out;
	const int32_t *tables, *starts, *counts;
	long table_width, page;
	long tokens, panels; // of one row, and for one key-value head
	long kv_heads_an_item; // when each row has a single token
} paged_rows;

static inline long cache_index(const paged_rows *r, long row, uint32_t position) {
	long page = r->tables[row * r->table_width + position / (uint32_t)r->page];
	return (page * r->page + position % (uint32_t)r->page) * r->s.kv_heads * r->s.dim;
}

// write_row also clears the results of the row's padding.
TUNED void write_row(const void *shared, long row) {
	const paged_rows *r = shared;
	long width = r->s.kv_heads * r->s.dim, out_width = r->s.heads * r->s.dim, count = r->counts[row];
	for (long token = 0; token < count; token++) {
		long from = (row * r->tokens + token) * width, to = cache_index(r, row, r->starts[row] + token);
		for (long i = 0; i < width; i += LANES) {
			store(r->keys, to + i, load(r->k, from + i, width - i), width - i);
			store(r->values, to + i, load(r->v, from + i, width - i), width - i);
		}
	}
	memset((float *)r->out.data + (row * r->tokens + count) * out_width, 0, (r->tokens - count) * out_width * sizeof(float));
}

TUNED void attend_to_pages(const void *shared, long item) {
	const paged_rows *r = shared;
	long first_query = item % r->panels * PANEL, kv_head = item / r->panels % r->s.kv_heads, row = item / r->panels / r->s.kv_heads;
	if (first_query >= r->counts[row] * r->s.group) return;
	query_panel p = panel_of(r->s, kv_head, row * r->tokens, r->counts[row], first_query, r->starts[row]);
	key_list list = {.keys = r->keys, .values = r->values, .count = p.latest + 1, .table = r->tables + row * r->table_width, .page = r->page};
	attend(r->s, &p, &list, r->q, r->out, NULL);
}

// A single token has too few queries to fill the lanes, and its time goes on reading the cache. So the functions below
// lay each head across the lanes, and read keys and values where they lie, LANES at a time. places gives their indices.

// left_of_head counts the numbers of a head from d on. Where the compiler knows that a head is whole vectors, its loops do not branch.
INLINE long left_of_head(head_shape s, long d, bool is_whole) { return is_whole ? LANES : s.dim - d; }

// score_keys returns one head's scores.
INLINE vec score_keys(head_shape s, bool is_whole, array keys, const long *places, const vec *query) {
	vec terms[LANES] = {0};
	for (long d = 0; d < s.dim; d += LANES) {
		long left = left_of_head(s, d, is_whole);
		UNROLL for (int j = 0; j < LANES; j++) terms[j] = multiply_add(query[d / LANES], load(keys, places[j] + d, left), terms[j]);
	}
	transpose(terms);
	UNROLL for (int width = LANES / 2; width > 0; width /= 2) UNROLL for (int j = 0; j < width; j++) terms[j] += terms[j + width];
	return terms[0];
}

// mix_values adds to one head's sums.
INLINE void mix_values(head_shape s, bool is_whole, array values, const long *places, const float *weights, vec *sums) {
	vec spread[LANES];
	UNROLL for (int j = 0; j < LANES; j++) spread[j] = broadcast(weights[j]);
	for (long d = 0; d < s.dim; d += LANES) {
		long left = left_of_head(s, d, is_whole);
		vec partial[2] = {sums[d / LANES]};
		UNROLL for (int j = 0; j < LANES; j++) partial[j % 2] = multiply_add(spread[j], load(values, places[j] + d, left), partial[j % 2]);
		sums[d / LANES] = partial[0] + partial[1];
	}
}

// prefetch_share asks for one head's share of the next places, since a burst of all of them would stall the arithmetic.
INLINE void prefetch_share(array cache, const long *places, long numbers, long head, long heads) {
	for (long j = head; j < LANES; j += heads) prefetch(cache, places[j], numbers);
}

// weigh_run turns a run of one head's scores into weights, and fades what the head has summed so far to their scale.
INLINE void weigh_run(head_shape s, vec *scores, long count, float *peak, float *mass, vec *sums) {
	vec peaks = broadcast(*peak), masses = {0};
	for (long j = 0; j < count; j += LANES) {
		scores[j / LANES] = choose(lane_numbers() < (int32_t)(count - j), scores[j / LANES], broadcast(HIDDEN));
		peaks = larger(peaks, scores[j / LANES]);
	}
	float new_peak = peak_of(peaks);
	for (long j = 0; j < count; j += LANES) {
		scores[j / LANES] = exponential(scores[j / LANES] - new_peak);
		masses += scores[j / LANES];
	}
	vec fade = exponential(broadcast(*peak - new_peak));
	for (long d = 0; d < s.width / LANES; d++) sums[d] *= fade;
	*mass = *mass * fade[0] + sum_of(masses);
	*peak = new_peak;
}

// attend_once takes kv_heads_an_item neighbouring heads. The compiler makes a version for each value of the last two arguments.
INLINE void attend_once(const paged_rows *r, long row, long first_kv_head, bool is_bfloat16, bool is_whole) {
	enum { RUN_VECTORS = RUN_KEYS / LANES };
	const head_shape s = r->s;
	const array keys = {.data = r->keys.data, .is_bfloat16 = is_bfloat16}, values = {.data = r->values.data, .is_bfloat16 = is_bfloat16};
	long length = r->starts[row] + 1, first_head = row * s.heads + first_kv_head * s.group, vectors = s.width / LANES;
	long heads = r->kv_heads_an_item * s.group, numbers = r->kv_heads_an_item * s.dim;
	vec queries[heads * vectors], sums[heads * vectors], scores[heads * RUN_VECTORS];
	float peaks[heads], masses[heads];
	memset(sums, 0, sizeof sums);
	for (long head = 0; head < heads; head++) {
		peaks[head] = HIDDEN;
		masses[head] = 0;
		for (long d = 0; d < s.dim; d += LANES) queries[head * vectors + d / LANES] = s.scale * load(r->q, (first_head + head) * s.dim + d, s.dim - d);
	}

	for (long start = 0; start < length; start += RUN_KEYS) {
		// Places past the end repeat the last key, which is finite and gets no weight.
		long count = least(RUN_KEYS, length - start), places[RUN_KEYS + LANES];
		for (long j = 0; j < round_up(count, LANES) + LANES; j++) {
			places[j] = cache_index(r, row, least(start + j, length - 1)) + first_kv_head * s.dim;
		}
		for (long j = 0; j < count; j += LANES) {
			for (long kv_head = 0, head = 0; head < heads; kv_head++) for (long i = 0; i < s.group; i++, head++) {
				prefetch_share(keys, places + j + LANES, numbers, head, heads);
				scores[head * RUN_VECTORS + j / LANES] = score_keys(s, is_whole, from_index(keys, kv_head * s.dim), places + j, queries + head * vectors);
			}
		}
		for (long head = 0; head < heads; head++) {
			prefetch_share(values, places, numbers, head, heads);
			weigh_run(s, scores + head * RUN_VECTORS, count, peaks + head, masses + head, sums + head * vectors);
		}
		for (long j = 0; j < count; j += LANES) {
			for (long kv_head = 0, head = 0; head < heads; kv_head++) for (long i = 0; i < s.group; i++, head++) {
				prefetch_share(values, places + j + LANES, numbers, head, heads);
				const float *weights = (const float *)(scores + head * RUN_VECTORS) + j;
				mix_values(s, is_whole, from_index(values, kv_head * s.dim), places + j, weights, sums + head * vectors);
			}
		}
	}
	for (long head = 0; head < heads; head++) {
		for (long d = 0; d < s.dim; d += LANES) store(r->out, (first_head + head) * s.dim + d, sums[head * vectors + d / LANES] / masses[head], s.dim - d);
	}
}

TUNED void attend_single_token(const void *shared, long item) {
	const paged_rows *r = shared;
	long row = item * r->kv_heads_an_item / r->s.kv_heads, kv_head = item * r->kv_heads_an_item % r->s.kv_heads;
	if (r->counts[row] == 0) return;
	if (r->s.dim != r->s.width) attend_once(r, row, kv_head, r->keys.is_bfloat16, false);
	else if (r->keys.is_bfloat16) attend_once(r, row, kv_head, true, true);
	else attend_once(r, row, kv_head, false, true);
}

// paged_attention: q, k, v, keys, values, tables, starts, counts → out, and keys and values in place.
TUNED void paged_attention(const call *c) {
	const array *in = c->in;
	long rows = in[5].dims[0];
	paged_rows r = {
		.s = head_shape_of(in[0], in[1]), .q = in[0], .k = in[1], .v = in[2], .out = c->out[0], .keys = c->out[1], .values = c->out[2],
		.tables = in[5].data, .starts = in[6].data, .counts = in[7].data,
		.table_width = in[5].dims[1], .page = in[3].dims[1], .tokens = in[0].dims[0] / rows,
	};
	r.panels = divide_up(r.tokens * r.s.group, PANEL);
	// A row may read what an earlier row of the same call writes.
	forage_parallel(&c->pool, rows, write_row, &r);
	if (r.tokens > 1) {
		forage_parallel(&c->pool, rows * r.s.kv_heads * r.panels, attend_to_pages, &r);
		return;
	}
	// A row's heads together read its pages from end to end, which is faster, if there are rows enough for the threads.
	r.kv_heads_an_item = rows >= 2 * c->pool.threads ? r.s.kv_heads : 1;
	forage_parallel(&c->pool, rows * r.s.kv_heads / r.kv_heads_an_item, attend_single_token, &r);
}

// copy_pages: pages, from, to → pages in place, scratch [copies, a page's numbers]. A destination past the last page is padding.
TUNED void copy_pages(const call *c) {
	const int32_t *from = c->in[1].data, *to = c->in[2].data;
	char *pages = c->out[0].data, *moved = c->out[1].data;
	long copies = c->out[1].dims[0], bytes = c->out[1].dims[1] * (c->out[1].is_bfloat16 ? 2 : 4);
	for (long i = 0; i < copies; i++) {
		if (to[i] < c->out[0].dims[0]) memcpy(moved + i * bytes, pages + from[i] * bytes, bytes);
	}
	for (long i = 0; i < copies; i++) {
		if (to[i] < c->out[0].dims[0]) memcpy(pages + to[i] * bytes, moved + i * bytes, bytes);
	}
}
