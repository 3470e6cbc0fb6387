// Attention over a paged cache, which the kernel also writes.

enum { RUN_KEYS = 256 }; // whose scores a single token holds at once

typedef struct {
	head_shape s;
	array q, k, v, keys, values, out;
	const int32_t *tables, *starts, *counts;
	long table_width, page;
	long tokens, panels; // of one row, and for one key-value head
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

// score_keys sets a vector of scores for each head of the group, RUN_KEYS / LANES vectors apart.
INLINE void score_keys(head_shape s, array keys, const long *places, const vec *queries, vec *scores) {
	for (long head = 0; head < s.group; head++) {
		vec terms[LANES] = {0};
		for (long d = 0; d < s.dim; d += LANES) {
			vec query = queries[(head * s.width + d) / LANES];
			UNROLL for (int j = 0; j < LANES; j++) terms[j] = multiply_add(query, load(keys, places[j] + d, s.dim - d), terms[j]);
		}
		transpose(terms);
		UNROLL for (int width = LANES / 2; width > 0; width /= 2) UNROLL for (int j = 0; j < width; j++) terms[j] += terms[j + width];
		scores[head * (RUN_KEYS / LANES)] = terms[0];
	}
}

// mix_values adds to the sums of each head of the group, by weights that are laid out as score_keys leaves them.
INLINE void mix_values(head_shape s, array values, const long *places, const vec *weights, vec *sums) {
	for (long d = 0; d < s.dim; d += LANES) {
		vec loaded[LANES];
		UNROLL for (int j = 0; j < LANES; j++) loaded[j] = load(values, places[j] + d, s.dim - d);
		for (long head = 0; head < s.group; head++) {
			const float *weight = (const float *)(weights + head * (RUN_KEYS / LANES));
			vec partial[4] = {0};
			UNROLL for (int j = 0; j < LANES; j++) partial[j % 4] = multiply_add(broadcast(weight[j]), loaded[j], partial[j % 4]);
			sums[(head * s.width + d) / LANES] += (partial[0] + partial[1]) + (partial[2] + partial[3]);
		}
	}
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

// The compiler makes a version of this for each type of cache.
INLINE void attend_once(const paged_rows *r, long row, long kv_head, bool is_bfloat16) {
	const head_shape s = r->s;
	const array keys = {.data = r->keys.data, .is_bfloat16 = is_bfloat16}, values = {.data = r->values.data, .is_bfloat16 = is_bfloat16};
	long length = r->starts[row] + 1, first_head = row * s.heads + kv_head * s.group, vectors = s.width / LANES;
	vec queries[s.group * vectors], sums[s.group * vectors], scores[s.group * (RUN_KEYS / LANES)];
	float peaks[s.group], masses[s.group];
	memset(sums, 0, sizeof sums);
	for (long head = 0; head < s.group; head++) {
		peaks[head] = HIDDEN;
		masses[head] = 0;
		for (long d = 0; d < s.dim; d += LANES) queries[head * vectors + d / LANES] = s.scale * load(r->q, (first_head + head) * s.dim + d, s.dim - d);
	}

	for (long start = 0; start < length; start += RUN_KEYS) {
		// Places past the end repeat the last key, which is finite and gets no weight.
		long count = least(RUN_KEYS, length - start), places[RUN_KEYS + LANES];
		for (long j = 0; j < round_up(count, LANES) + LANES; j++) places[j] = cache_index(r, row, least(start + j, length - 1)) + kv_head * s.dim;
		for (long j = 0; j < count; j += LANES) {
			for (long i = j; i < j + LANES; i++) {
				prefetch(keys, places[i + LANES], s.dim);
				prefetch(values, places[i], s.dim);
			}
			score_keys(s, keys, places + j, queries, scores + j / LANES);
		}
		for (long head = 0; head < s.group; head++) {
			weigh_run(s, scores + head * (RUN_KEYS / LANES), count, peaks + head, masses + head, sums + head * vectors);
		}
		for (long j = 0; j < count; j += LANES) mix_values(s, values, places + j, scores + j / LANES, sums);
	}
	for (long head = 0; head < s.group; head++) {
		for (long d = 0; d < s.dim; d += LANES) store(r->out, (first_head + head) * s.dim + d, sums[head * vectors + d / LANES] / masses[head], s.dim - d);
	}
}

TUNED void attend_single_token(const void *shared, long item) {
	const paged_rows *r = shared;
	long row = item / r->s.kv_heads, kv_head = item % r->s.kv_heads;
	if (r->counts[row] == 0) return;
	if (r->keys.is_bfloat16) attend_once(r, row, kv_head, true);
	else attend_once(r, row, kv_head, false);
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
	forage_parallel(&c->pool, rows * r.s.kv_heads * r.panels, r.tokens == 1 ? attend_single_token : attend_to_pages, &r);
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
