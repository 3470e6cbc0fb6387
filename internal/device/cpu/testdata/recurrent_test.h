// The kernels of a recurrent layer, against their formulas along each token's path. Gradients are held to central differences.

enum { TREE_TOKENS = 9, TREE_PADDING = 1, CHUNK = 3, CHUNKS = 4 };

// The paths are 0 1 2 3 4 5, 0 1 2 3 6, and 7.
static const int32_t token_parents[TREE_TOKENS] = {-1, 0, 1, 2, 3, 4, 3, -1, -1};

static array listed(int rank, const int64_t *dims, const int32_t *values) {
	array a = blank(false, rank, dims);
	memcpy(a.data, values, 4 * size(a));
	return a;
}

// A formula gives every token's result from some inputs.
typedef void formula(const array *in, double *out);

// delta_along moves a head's state through a token's ancestors, and the token.
static void delta_along(const array *in, long token, long head, double *state) {
	long heads = in[2].dims[1], rows = in[0].dims[2], columns = in[2].dims[2];
	long key = (token * in[0].dims[1] + head * in[0].dims[1] / heads) * rows, gate = token * heads + head;
	if (token_parents[token] >= 0) delta_along(in, token_parents[token], head, state);
	for (long j = 0; j < columns; j++) {
		double error = get(in[2], gate * columns + j), decay = exp(get(in[3], gate));
		for (long i = 0; i < rows; i++) error -= (state[i * columns + j] *= decay) * get(in[1], key + i);
		for (long i = 0; i < rows; i++) state[i * columns + j] += get(in[4], gate) * get(in[1], key + i) * error;
	}
}

static void delta_plainly(const array *in, double *out) {
	long heads = in[2].dims[1], rows = in[0].dims[2], columns = in[2].dims[2];
	for (long at = 0; at < (TREE_TOKENS - TREE_PADDING) * heads; at++) {
		double state[rows * columns];
		memset(state, 0, sizeof state);
		delta_along(in, at / heads, at % heads, state);
		long query = at * in[0].dims[1] / heads * rows;
		for (long i = 0; i < rows * columns; i++) out[at * columns + i % columns] += state[i] * get(in[0], query + i / columns);
	}
}

static void convolve_plainly(const array *in, double *out) {
	long taps = in[1].dims[0], channels = in[1].dims[1];
	for (long at = 0; at < size(in[0]); at++) {
		double sum = 0;
		for (long token = at / channels, tap = taps - 1; token >= 0 && tap >= 0; token = token_parents[token], tap--) {
			sum += get(in[0], token * channels + at % channels) * get(in[1], tap * channels + at % channels);
		}
		out[at] = sum / (1 + exp(-sum));
	}
}

// expect_slope compares one input's gradient with the formula's change along a random direction.
static void expect_slope(const char *what, formula *f, const array *in, int input, array gradient, array d_out) {
	array x = in[input], middle = like(x), direction = noise(false, x.rank, x.dims), got = blank(false, DIMS(1));
	memcpy(middle.data, x.data, 4 * size(x));
	const double step = 1e-3;
	double want = 0, slope = 0;
	for (int sign = -1; sign <= 1; sign += 2) {
		for (long i = 0; i < size(x); i++) set_to(x, i, get(middle, i) + sign * step * get(direction, i));
		double *out = zeros(size(d_out));
		f(in, out);
		for (long i = 0; i < size(d_out); i++) want += sign * out[i] * get(d_out, i) / (2 * step);
		for (long i = 0; i < size(x); i++) slope += sign * get(x, i) * get(gradient, i) / (2 * step);
	}
	memcpy(x.data, middle.data, 4 * size(x));
	set_to(got, 0, slope);
	expect(what, got, &want, 2e-3);
}

static void test_convolution(long taps, long channels) {
	array x = noise(false, DIMS(TREE_TOKENS, channels)), weights = noise(false, DIMS(taps, channels)), dy = noise(false, x.rank, x.dims);
	array in[] = {x, weights, listed(DIMS(TREE_TOKENS), token_parents), dy}, y = like(x), gradients[] = {like(x), like(weights)};
	double *want = zeros(size(y));
	convolve_plainly(in, want);
	run("tree_convolution", in, &y, NULL);
	expect("a convolution", y, want, 1e-5);
	run("tree_convolution_backward", in, gradients, NULL);
	for (int i = 0; i < 2; i++) expect_slope("a convolution's gradient", convolve_plainly, in, i, gradients[i], dy);
	free_all();
}

// test_delta_slots takes the first path's six tokens in two calls, in a slot that held another state.
static void test_delta_slots(const array *tree, const double *want) {
	array states = noise(false, DIMS(2, tree[2].dims[1], tree[0].dims[2], tree[2].dims[2]));
	for (long first = 0; first < 6; first += 3) {
		array in[9];
		for (int i = 0; i < 5; i++) {
			in[i] = blank(false, tree[i].rank, (int64_t[]){6, tree[i].dims[1], tree[i].dims[tree[i].rank - 1]});
			long each = size(in[i]) / 6;
			memcpy(in[i].data, (float *)tree[i].data + first * each, 4 * 3 * each);
		}
		in[5] = states;
		in[6] = listed(DIMS(3), (int32_t[]){1, 1, 1});
		in[7] = listed(DIMS(3), (int32_t[]){first, first + 2, 0});
		in[8] = listed(DIMS(3), (int32_t[]){2, 1, 0});
		array out = like(in[2]);
		double *padded = zeros(size(out));
		memcpy(padded, want + first * size(out) / 6, size(out) / 2 * sizeof *want);
		run("delta_slots", in, ARRAYS(out, states), NULL);
		expect("the delta rule in slots", out, padded, 1e-4);
	}
}

static void test_delta(long key_heads, long heads, long rows, long columns) {
	array q = noise(false, DIMS(TREE_TOKENS, key_heads, rows)), k = noise(false, q.rank, q.dims);
	array v = noise(false, DIMS(TREE_TOKENS, heads, columns)), log_decays = noise(false, DIMS(TREE_TOKENS, heads));
	array strengths = noise(false, DIMS(TREE_TOKENS, heads)), exits = blank(false, DIMS(CHUNKS + 1, heads, rows, columns));
	for (long i = 0; i < size(k); i++) set_to(k, i, get(k, i) / sqrt(rows));
	for (long i = 0; i < size(strengths); i++) {
		set_to(log_decays, i, -fabs(get(log_decays, i)) / 4);
		set_to(strengths, i, fabs(get(strengths, i)) / 2);
	}
	array in[] = {
		q, k, v, log_decays, strengths,
		listed(DIMS(CHUNKS + 1, CHUNK), (int32_t[]){0, 1, 2, 3, 4, 5, 3, 6, -1, 7, -1, -1, -1, -1, -1}),
		listed(DIMS(CHUNKS + 1), (int32_t[]){-1, 0, 0, -1, -1}),
		listed(DIMS(TREE_TOKENS), (int32_t[]){0, 1, 2, 3, 4, 5, 7, 9, -1}),
		listed(DIMS(1), (int32_t[]){CHUNKS}),
		like(v), like(v), exits, noise(false, v.rank, v.dims),
	};
	double *want = zeros(size(v));
	delta_plainly(in, want);
	run("delta_tree", in, in + 9, NULL);
	expect("the delta rule", in[9], want, 1e-4);
	array gradients[] = {like(q), like(k), like(v), like(log_decays), like(strengths), like(exits), blank(false, DIMS(1, heads, rows, columns))};
	run("delta_tree_backward", in, gradients, NULL);
	for (int i = 0; i < 5; i++) expect_slope("the delta rule's gradient", delta_plainly, in, i, gradients[i], in[12]);
	test_delta_slots(in, want);
	free_all();
}
