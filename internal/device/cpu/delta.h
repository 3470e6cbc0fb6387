// The gated delta rule, a token at a time. A head's state, [key width][value width], stays in the cache from one token to the next,
// so this takes less arithmetic than the chunked form, and no more memory traffic.
//
// Each kernel's first inputs are q and k, [tokens, key heads, key width], v, [tokens, value heads, value width],
// and the logarithms of the decays and the strengths of the writes, [tokens, value heads].

enum { SWEEP_VECTORS = LANES / 2 };

// A sweep is one pass over a state. If it has x, the state becomes decay·state + x·yᵀ. If it has z, it then puts stateᵀ·z into read.
typedef struct {
	float *state;
	long rows, columns;
	float decay;
	const float *x, *y, *z;
	float *read;
} sweep;

INLINE void sweep_columns(sweep s, bool writes, bool reads, long first, int vectors, long count) {
	vec y[SWEEP_VECTORS], sums[SWEEP_VECTORS];
	UNROLL for (int v = 0; v < vectors; v++) {
		sums[v] = (vec){0};
		y[v] = writes ? load_floats(s.y + first + v * LANES, count) : (vec){0};
	}
	for (long row = 0; row < s.rows; row++) {
		float *at = s.state + row * s.columns + first;
		vec x = broadcast(writes ? s.x[row] : 0), z = broadcast(reads ? s.z[row] : 0);
		UNROLL for (int v = 0; v < vectors; v++) {
			vec entry = load_floats(at + v * LANES, count);
			if (writes) entry = multiply_add(x, y[v], entry * s.decay);
			if (writes) store_floats(at + v * LANES, entry, count);
			if (reads) sums[v] = multiply_add(z, entry, sums[v]);
		}
	}
	UNROLL for (int v = 0; reads && v < vectors; v++) store_floats(s.read + first + v * LANES, sums[v], count);
}

INLINE void sweep_state(sweep s, bool writes, bool reads) {
	long first = 0;
	for (; first + SWEEP_VECTORS * LANES <= s.columns; first += SWEEP_VECTORS * LANES) {
		sweep_columns(s, writes, reads, first, SWEEP_VECTORS, LANES);
	}
	for (; first < s.columns; first += LANES) sweep_columns(s, writes, reads, first, 1, s.columns - first);
}

INLINE float dot(const float *a, const float *b, long count) {
	vec sum = {0};
	for (long i = 0; i < count; i += LANES) sum = multiply_add(load_floats(a + i, count - i), load_floats(b + i, count - i), sum);
	return sum_of(sum);
}

// A delta_head is one value head, and the key head that it reads.
typedef struct {
	const call *c;
	long number, key_number, key_width, value_width;
} delta_head;

INLINE delta_head delta_head_of(const call *c, long number) {
	return (delta_head){c, number, number * c->in[0].dims[1] / c->in[2].dims[1], c->in[0].dims[2], c->in[2].dims[2]};
}

// These find a token's entry in an array that is shaped like k, like v, or like the decays, and the head's state in an array of states.
INLINE float *key_entry(delta_head h, array a, long token) { return (float *)a.data + (token * a.dims[1] + h.key_number) * h.key_width; }
INLINE float *value_entry(delta_head h, array a, long token) { return (float *)a.data + (token * a.dims[1] + h.number) * h.value_width; }
INLINE float *gate_entry(delta_head h, array a, long token) { return (float *)a.data + token * a.dims[1] + h.number; }
INLINE long state_size(delta_head h) { return h.key_width * h.value_width; }
INLINE float *state_entry(delta_head h, array a, long index) { return (float *)a.data + (index * a.dims[1] + h.number) * state_size(h); }

INLINE float decay_at(delta_head h, long token) { return expf(*gate_entry(h, h.c->in[3], token)); }
INLINE float strength_at(delta_head h, long token) { return *gate_entry(h, h.c->in[4], token); }

TUNED void read_state(delta_head h, float *state, const float *z, float *read) {
	sweep_state((sweep){state, h.key_width, h.value_width, .z = z, .read = read}, false, true);
}

TUNED void write_state(delta_head h, float *state, float decay, const float *x, const float *y) {
	sweep_state((sweep){state, h.key_width, h.value_width, decay, x, y, NULL, NULL}, true, false);
}

TUNED void write_and_read(delta_head h, float *state, float decay, const float *x, const float *y, const float *z, float *read) {
	sweep_state((sweep){state, h.key_width, h.value_width, decay, x, y, z, read}, true, true);
}

// add_across adds factor·state·y to a vector as wide as a key. A square of partial sums is transposed, to add them up together.
TUNED void add_across(delta_head h, const float *state, const float *y, float factor, float *to) {
	for (long first = 0; first < h.key_width; first += LANES) {
		vec sums[LANES] = {0}, total = {0};
		long rows = h.key_width - first;
		for (long i = 0; i < h.value_width; i += LANES) {
			long count = h.value_width - i;
			vec part = load_floats(y + i, count);
			UNROLL for (int r = 0; r < LANES; r++) {
				if (r < rows) sums[r] = multiply_add(load_floats(state + (first + r) * h.value_width + i, count), part, sums[r]);
			}
		}
		transpose(sums);
		UNROLL for (int r = 0; r < LANES; r++) total += sums[r];
		put(to + first, total * factor, rows, true);
	}
}

INLINE void scale_into(float *to, const float *from, float factor, long count) {
	for (long i = 0; i < count; i += LANES) store_floats(to + i, load_floats(from + i, count - i) * factor, count - i);
}

// delta_step moves a state on by a token. The error is the token's value, less what the decayed state gave for its key.
TUNED void delta_step(delta_head h, float *state, long token, float *error, float *out) {
	const float *q = key_entry(h, h.c->in[0], token), *k = key_entry(h, h.c->in[1], token), *v = value_entry(h, h.c->in[2], token);
	float decay = decay_at(h, token), update[h.value_width];
	read_state(h, state, k, error);
	for (long i = 0; i < h.value_width; i += LANES) {
		long count = h.value_width - i;
		store_floats(error + i, load_floats(v + i, count) - load_floats(error + i, count) * decay, count);
	}
	scale_into(update, error, strength_at(h, token), h.value_width);
	write_and_read(h, state, decay, k, update, q, out);
}

INLINE void clear(array a) { memset(a.data, 0, size_of(a) * sizeof(float)); }

// delta_slot_head takes one head through a row, and through the rows that continue it.
TUNED void delta_slot_head(const void *shared, long item) {
	const call *c = shared;
	const int32_t *slots = c->in[6].data, *starts = c->in[7].data, *counts = c->in[8].data;
	long heads = c->in[2].dims[1], rows = c->in[6].dims[0], room = c->in[0].dims[0] / rows, first = item / heads;
	if (counts[first] == 0 || (first > 0 && counts[first - 1] > 0 && slots[first - 1] == slots[first])) return;
	delta_head h = delta_head_of(c, item % heads);
	float *state = state_entry(h, c->out[1], slots[first]), error[h.value_width];
	if (starts[first] == 0) memset(state, 0, state_size(h) * sizeof(float));
	for (long row = first; row < rows && counts[row] > 0 && slots[row] == slots[first]; row++) {
		for (long token = row * room; token < row * room + counts[row]; token++) {
			delta_step(h, state, token, error, value_entry(h, c->out[0], token));
		}
	}
}

// delta_slots: q, k, v, log decays, strengths, states, slots, starts, counts → out, states in place.
TUNED void delta_slots(const call *c) {
	clear(c->out[0]);
	forage_parallel(&c->pool, c->in[6].dims[0] * c->in[2].dims[1], delta_slot_head, c);
}

// A delta_chunk is some consecutive tokens of a path.
typedef struct {
	const int32_t *tokens;
	long number, parent, length, first_place;
} delta_chunk;

INLINE delta_chunk delta_chunk_of(const call *c, long number) {
	long size = c->in[5].dims[1];
	delta_chunk chunk = {(const int32_t *)c->in[5].data + number * size, number, ((const int32_t *)c->in[6].data)[number], 0, number * size};
	while (chunk.length < size && chunk.tokens[chunk.length] >= 0) chunk.length++;
	return chunk;
}

INLINE long chunk_count(const call *c) { return *(const int32_t *)c->in[8].data; }

INLINE void enter_chunk(delta_head h, delta_chunk chunk, array exits, float *state) {
	if (chunk.parent < 0) memset(state, 0, state_size(h) * sizeof(float));
	else memcpy(state, state_entry(h, exits, chunk.parent), state_size(h) * sizeof(float));
}

TUNED void delta_tree_head(const void *shared, long number) {
	const call *c = shared;
	delta_head h = delta_head_of(c, number);
	for (long i = 0; i < chunk_count(c); i++) {
		delta_chunk chunk = delta_chunk_of(c, i);
		float *state = state_entry(h, c->out[2], i);
		enter_chunk(h, chunk, c->out[2], state);
		for (long at = 0; at < chunk.length; at++) {
			long token = chunk.tokens[at];
			delta_step(h, state, token, value_entry(h, c->out[1], token), value_entry(h, c->out[0], token));
		}
	}
}

// delta_tree: q, k, v, log decays, strengths, chunks' tokens, chunks' parents, tokens' places, count of chunks
// → out, errors, the state at each chunk's exit.
TUNED void delta_tree(const call *c) {
	clear(c->out[0]);
	forage_parallel(&c->pool, c->in[2].dims[1], delta_tree_head, c);
}

enum { DELTA_OUT = 9, DELTA_ERRORS, DELTA_EXITS, DELTA_D_OUT };        // the further inputs of delta_tree_backward
enum { D_Q, D_K, D_V, D_LOG_DECAYS, D_STRENGTHS, D_EXITS, DELTA_STATE }; // and its results

// d_out_at is NULL where a chunk only repeats a token, whose result is taken from another chunk.
INLINE const float *d_out_at(delta_head h, delta_chunk chunk, long at) {
	long token = chunk.tokens[at];
	return ((const int32_t *)h.c->in[7].data)[token] == chunk.first_place + at ? value_entry(h, h.c->in[DELTA_D_OUT], token) : NULL;
}

// delta_chunk_back takes the gradient of the state from a chunk's exit to its entry, and gives that of each token's error.
//
// A log decay's gradient is the inner product of the decayed state with its own gradient. That changes from token to token
// by terms that are at hand, so no token's state is needed.
TUNED void delta_chunk_back(delta_head h, delta_chunk chunk, float *d_errors) {
	const array *in = h.c->in, *out = h.c->out;
	const long width = h.value_width;
	float *d_state = state_entry(h, out[D_EXITS], chunk.number), d_update[width], update[width], d_guess[width];
	float inner = dot(d_state, state_entry(h, in[DELTA_EXITS], chunk.number), state_size(h));
	for (long at = chunk.length - 1; at >= 0; at--) {
		long token = chunk.tokens[at];
		const float *k = key_entry(h, in[1], token), *error = value_entry(h, in[DELTA_ERRORS], token), *d_out = d_out_at(h, chunk, at);
		float strength = strength_at(h, token), decay = decay_at(h, token), *d_error = d_errors + at * width;
		if (d_out) {
			write_and_read(h, d_state, 1, key_entry(h, in[0], token), d_out, k, d_update);
			inner += dot(d_out, value_entry(h, in[DELTA_OUT], token), width);
		} else {
			read_state(h, d_state, k, d_update);
		}
		scale_into(update, error, strength, width);
		add_across(h, d_state, update, 1, key_entry(h, out[D_K], token));
		scale_into(d_error, d_update, strength, width);
		float *d_v = value_entry(h, out[D_V], token);
		for (long i = 0; i < width; i += LANES) put(d_v + i, load_floats(d_error + i, width - i), width - i, true);
		*gate_entry(h, out[D_STRENGTHS], token) += dot(d_update, error, width);
		inner -= dot(d_error, value_entry(h, in[2], token), width);
		*gate_entry(h, out[D_LOG_DECAYS], token) += inner;
		scale_into(d_guess, d_error, -decay, width);
		write_state(h, d_state, decay, k, d_guess);
	}
	if (chunk.parent < 0) return;
	float *d_entry = state_entry(h, out[D_EXITS], chunk.parent);
	for (long i = 0; i < state_size(h); i += LANES) put(d_entry + i, load_floats(d_state + i, state_size(h) - i), state_size(h) - i, true);
}

// delta_chunk_again goes forward once more, for the terms of the gradients that have the state in them.
TUNED void delta_chunk_again(delta_head h, delta_chunk chunk, const float *d_errors, float *state) {
	const array *in = h.c->in, *out = h.c->out;
	float update[h.value_width];
	enter_chunk(h, chunk, in[DELTA_EXITS], state);
	for (long at = 0; at < chunk.length; at++) {
		long token = chunk.tokens[at];
		float decay = decay_at(h, token);
		add_across(h, state, d_errors + at * h.value_width, -decay, key_entry(h, out[D_K], token));
		scale_into(update, value_entry(h, in[DELTA_ERRORS], token), strength_at(h, token), h.value_width);
		write_state(h, state, decay, key_entry(h, in[1], token), update);
		const float *d_out = d_out_at(h, chunk, at);
		if (d_out) add_across(h, state, d_out, 1, key_entry(h, out[D_Q], token));
	}
}

// delta_key_head_backward takes all the value heads that add to one key head's gradients.
TUNED void delta_key_head_backward(const void *shared, long key_head) {
	const call *c = shared;
	long share = c->in[2].dims[1] / c->in[0].dims[1];
	for (long number = key_head * share; number < (key_head + 1) * share; number++) {
		delta_head h = delta_head_of(c, number);
		float d_errors[c->in[5].dims[1] * h.value_width];
		for (long i = 0; i < chunk_count(c); i++) memset(state_entry(h, c->out[D_EXITS], i), 0, state_size(h) * sizeof(float));
		for (long i = chunk_count(c) - 1; i >= 0; i--) {
			delta_chunk chunk = delta_chunk_of(c, i);
			delta_chunk_back(h, chunk, d_errors);
			delta_chunk_again(h, chunk, d_errors, state_entry(h, c->out[DELTA_STATE], 0));
		}
	}
}

// delta_tree_backward: the inputs and the results of delta_tree, d out
// → the gradients of its first five inputs, scratch like the exits, scratch for one state.
TUNED void delta_tree_backward(const call *c) {
	for (int i = D_Q; i <= D_STRENGTHS; i++) clear(c->out[i]);
	forage_parallel(&c->pool, c->in[0].dims[1], delta_key_head_backward, c);
}
