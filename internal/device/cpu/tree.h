// Attention over token trees, and its gradient. Both kernels start with the arrays q, k, v, visible and ends.

typedef struct {
	const call *c;
	head_shape s;
	long block, panels_a_block, panels; // panels counts those of one key-value head
} forest;

static inline forest forest_of(const call *c) {
	forest f = {.c = c, .s = head_shape_of(c->in[0], c->in[1]), .block = c->in[0].dims[0] / c->in[3].dims[0]};
	f.panels_a_block = divide_up(f.block * f.s.group, PANEL);
	f.panels = f.panels_a_block * c->in[3].dims[0];
	return f;
}

TUNED query_panel tree_panel(const forest *f, long kv_head, long panel, key_list *list) {
	const array *in = f->c->in;
	long block = panel / f->panels_a_block, keys = in[3].dims[1];
	*list = (key_list){.keys = in[1], .values = in[2], .count = keys};
	list->visible = (const int32_t *)in[3].data + block * keys;
	list->ends = (const int32_t *)in[4].data + block * keys;
	return panel_of(f->s, kv_head, block * f->block, f->block, panel % f->panels_a_block * PANEL, block * f->block);
}

TUNED void attend_to_tree(const void *shared, long item) {
	const forest *f = shared;
	key_list list;
	query_panel p = tree_panel(f, item / f->panels, item % f->panels, &list);
	attend(f->s, &p, &list, f->c->in[0], f->c->out[0], f->c->out[1].data);
}

// tree_attention: q, k, v, visible, ends → out, log masses [tokens, heads].
TUNED void tree_attention(const call *c) {
	forest f = forest_of(c);
	forage_parallel(&c->pool, f.s.kv_heads * f.panels, attend_to_tree, &f);
}

// to_rows reads the panel's heads of an array, times a factor, into [PANEL][width].
TUNED void to_rows(head_shape s, const query_panel *p, array from, float factor, vec *rows) {
	for (long i = 0; i < p->count; i++) {
		for (long d = 0; d < s.dim; d += LANES) rows[(i * s.width + d) / LANES] = factor * load(from, p->heads[i] * s.dim + d, s.dim - d);
	}
}

// add_to_keys sums the queries' rows by weights that are laid out like scores, and adds each key's sum to its row of totals.
TUNED void add_to_keys(head_shape s, const query_panel *p, const key_block *b, const vec *weights, const vec *rows, float *totals) {
	long vectors = s.width / LANES, at_once = even_share(vectors, TILE_VECTORS, 1);
	vec sums[BLOCK_KEYS * vectors];
	for (long v = 0; v < vectors; v += at_once) {
		tile t = {(const float *)weights, PANEL, 1, (const float *)(rows + v), s.width, p->count, (float *)(sums + v), s.width, false, NULL};
		if (b->is_in_place) {
			t.sums = totals + b->rows[0] * s.dim + v * LANES;
			t.adds = true;
		}
		multiply_tiles(t, false, b->count, least(at_once, vectors - v));
	}
	for (long j = 0; !b->is_in_place && j < b->count; j++) {
		for (long d = 0; d < s.dim; d += LANES) put(totals + b->rows[j] * s.dim + d, sums[j * vectors + d / LANES], s.dim - d, true);
	}
}

// attend_backward writes the gradient of a panel's queries, and adds to those of the keys and values, each [tokens][dim].
TUNED void attend_backward(head_shape s, const query_panel *p, const key_list *list, const call *c, float *d_keys, float *d_values) {
	const array q = c->in[0], out = c->in[5], d_out = c->in[7];
	long size = s.width * TILE_VECTORS;
	vec queries[size], d_results[size], query_rows[size], d_result_rows[size], d_queries[size];
	vec weights[BLOCK_KEYS * TILE_VECTORS], d_scores[BLOCK_KEYS * TILE_VECTORS];
	vec copies[2 * BLOCK_KEYS * s.width / LANES];
	key_block b = {.copies = (float *)copies};
	to_lanes(s, p, q, s.scale, queries);
	to_rows(s, p, q, s.scale, query_rows);
	to_lanes(s, p, d_out, 1, d_results);
	to_rows(s, p, d_out, 1, d_result_rows);
	memset(d_queries, 0, sizeof d_queries);

	vec log_masses[TILE_VECTORS] = {0}, expected[TILE_VECTORS] = {0}, scales[TILE_VECTORS];
	for (long i = 0; i < p->count; i++) {
		vec terms = {0};
		for (long d = 0; d < s.dim; d += LANES) terms += d_result_rows[(i * s.width + d) / LANES] * load(out, p->heads[i] * s.dim + d, s.dim - d);
		expected[i / LANES][i % LANES] = sum_of(terms);
		log_masses[i / LANES][i % LANES] = ((const float *)c->in[6].data)[p->heads[i]];
	}

	for (long next = 0; gather(s, list, p, &next, &b);) {
		match(s, p, &b, b.keys, queries, weights);
		match(s, p, &b, b.values, d_results, d_scores);
		for (long v = 0; v < p->vectors; v++) {
			for (long j = 0; j < b.count; j++) {
				long at = j * TILE_VECTORS + v;
				weights[at] = choose(sees(p, v, &b, j), exponential(weights[at] - log_masses[v]), (vec){0});
				d_scores[at] = weights[at] * (d_scores[at] - expected[v]);
			}
		}
		mix(s, p, &b, b.keys, d_scores, d_queries);
		add_to_keys(s, p, &b, d_scores, query_rows, d_keys);
		add_to_keys(s, p, &b, weights, d_result_rows, d_values);
	}
	for (long v = 0; v < TILE_VECTORS; v++) scales[v] = broadcast(s.scale);
	from_lanes(s, p, d_queries, scales, c->out[0]);
}

// Many panels add to one key's gradient. They are dealt into a fixed number of parts, each with totals of its own.
static inline float *part_totals(const forest *f, long kv_head, long part, long of_values) {
	const array totals = f->c->out[3];
	return (float *)totals.data + ((kv_head * totals.dims[1] + part) * 2 + of_values) * totals.dims[3] * f->s.dim;
}

TUNED void attend_to_tree_backward(const void *shared, long item) {
	const forest *f = shared;
	long parts = f->c->out[3].dims[1], kv_head = item / parts, part = item % parts;
	float *d_keys = part_totals(f, kv_head, part, 0), *d_values = part_totals(f, kv_head, part, 1);
	memset(d_keys, 0, 2 * (d_values - d_keys) * sizeof(float));
	for (long panel = part; panel < f->panels; panel += parts) {
		key_list list;
		query_panel p = tree_panel(f, kv_head, panel, &list);
		attend_backward(f->s, &p, &list, f->c, d_keys, d_values);
	}
}

TUNED void sum_parts(const void *shared, long block) {
	const forest *f = shared;
	const head_shape s = f->s;
	for (long of_values = 0; of_values < 2; of_values++) for (long kv_head = 0; kv_head < s.kv_heads; kv_head++) {
		for (long token = block * f->block; token < (block + 1) * f->block; token++) for (long d = 0; d < s.dim; d += LANES) {
			vec sum = {0};
			for (long part = 0; part < f->c->out[3].dims[1]; part++) {
				sum += load_floats(part_totals(f, kv_head, part, of_values) + token * s.dim + d, s.dim - d);
			}
			store(f->c->out[1 + of_values], (token * s.kv_heads + kv_head) * s.dim + d, sum, s.dim - d);
		}
	}
}

// tree_attention_backward: q, k, v, visible, ends, out, log masses, d out → d q, d k, d v, scratch [KV heads, parts, 2, tokens, dim].
TUNED void tree_attention_backward(const call *c) {
	forest f = forest_of(c);
	forage_parallel(&c->pool, f.s.kv_heads * c->out[3].dims[1], attend_to_tree_backward, &f);
	forage_parallel(&c->pool, c->in[3].dims[0], sum_parts, &f);
}
