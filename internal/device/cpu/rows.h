// The element-wise work of a layer, each piece in one pass over memory.

enum { ITEM_NUMBERS = 1 << 14 }; // about how many numbers are worth a thread's while

typedef void row_work(const call *c, long row);

typedef struct {
	const call *c;
	row_work *work;
	long rows, rows_an_item;
} row_loop;

static void some_rows(const void *shared, long item) {
	const row_loop *loop = shared;
	for (long row = item * loop->rows_an_item; row < least((item + 1) * loop->rows_an_item, loop->rows); row++) loop->work(loop->c, row);
}

// each_row calls work for every row of in[0], which is all of it but its last few axes.
static void each_row(const call *c, long width, row_work *work) {
	row_loop loop = {c, work, size_of(c->in[0]) / width, divide_up(ITEM_NUMBERS, width)};
	forage_parallel(&c->pool, divide_up(loop.rows, loop.rows_an_item), some_rows, &loop);
}

INLINE float inverse_rms(const float *x, long width, float epsilon) {
	vec squares = {0};
	for (long i = 0; i < width; i += LANES) {
		vec part = load_floats(x + i, width - i);
		squares = multiply_add(part, part, squares);
	}
	return 1 / sqrtf(sum_of(squares) / width + epsilon);
}

TUNED void norm_row(const call *c, long row) {
	const array weight = c->in[1];
	long width = weight.dims[0];
	const float *x = (const float *)c->in[0].data + row * width;
	float *y = (float *)c->out[0].data + row * width, factor = inverse_rms(x, width, c->numbers[0]);
	for (long i = 0; i < width; i += LANES) store_floats(y + i, load_floats(x + i, width - i) * factor * load(weight, i, width - i), width - i);
}

// rms_norm: x, weight → y. The number is epsilon.
TUNED void rms_norm(const call *c) { each_row(c, last_dim(c->in[0]), norm_row); }

// norm_part_backward takes one of a fixed number of parts of the rows, and sums their gradient of the weight.
TUNED void norm_part_backward(const void *shared, long part) {
	const call *c = shared;
	const array weight = c->in[1];
	long width = weight.dims[0], rows = size_of(c->in[0]) / width, parts = c->out[2].dims[0];
	float *d_weight = (float *)c->out[2].data + part * width;
	memset(d_weight, 0, width * sizeof(float));
	for (long row = rows * part / parts; row < rows * (part + 1) / parts; row++) {
		const float *x = (const float *)c->in[0].data + row * width, *dy = (const float *)c->in[2].data + row * width;
		float *dx = (float *)c->out[0].data + row * width, factor = inverse_rms(x, width, c->numbers[0]);
		vec along = {0};
		for (long i = 0; i < width; i += LANES) {
			vec term = load_floats(dy + i, width - i) * load_floats(x + i, width - i) * factor;
			along = multiply_add(term, load(weight, i, width - i), along);
			put(d_weight + i, term, width - i, true);
		}
		float pull = sum_of(along) / width * factor;
		for (long i = 0; i < width; i += LANES) {
			vec direct = load_floats(dy + i, width - i) * load(weight, i, width - i);
			store_floats(dx + i, (direct - pull * load_floats(x + i, width - i)) * factor, width - i);
		}
	}
}

// rms_norm_backward: x, weight, dy → dx, d weight in float32, scratch [parts, width]. The number is epsilon.
TUNED void rms_norm_backward(const call *c) {
	long parts = c->out[2].dims[0], width = c->out[2].dims[1];
	forage_parallel(&c->pool, parts, norm_part_backward, c);
	for (long part = 0; part < parts; part++) {
		for (long i = 0; i < width; i += LANES) put((float *)c->out[1].data + i, load(c->out[2], part * width + i, width - i), width - i, part > 0);
	}
}

TUNED void rotate_token(const call *c, long token) {
	long heads = c->in[0].dims[1], dim = c->in[0].dims[2], half = dim / 2;
	const float *angles = (const float *)c->in[1].data + token * dim;
	for (long i = 0; i < half; i += LANES) {
		vec cos = load_floats(angles + i, half - i), sin = load_floats(angles + half + i, half - i) * (float)c->numbers[0];
		for (long head = token * heads; head < (token + 1) * heads; head++) {
			const float *x = (const float *)c->in[0].data + head * dim + i;
			float *y = (float *)c->out[0].data + head * dim + i;
			vec first = load_floats(x, half - i), second = load_floats(x + half, half - i);
			store_floats(y, first * cos - second * sin, half - i);
			store_floats(y + half, second * cos + first * sin, half - i);
		}
	}
}

// rotate: heads [tokens, heads, dim], rotations [tokens, dim] → heads. The number is 1, or -1 to turn back.
TUNED void rotate(const call *c) { each_row(c, c->in[0].dims[1] * c->in[0].dims[2], rotate_token); }

INLINE vec sigmoid(vec x) { return 1 / (1 + exponential(-x)); }

TUNED void swiglu_row(const call *c, long row) {
	long width = last_dim(c->in[0]), end = (row + 1) * width;
	const float *gates = c->in[0].data, *ups = c->in[1].data;
	float *y = c->out[0].data;
	for (long i = row * width; i < end; i += LANES) {
		vec gate = load_floats(gates + i, end - i);
		store_floats(y + i, gate * sigmoid(gate) * load_floats(ups + i, end - i), end - i);
	}
}

// swiglu: gate, up → y.
TUNED void swiglu(const call *c) { each_row(c, last_dim(c->in[0]), swiglu_row); }

TUNED void swiglu_row_backward(const call *c, long row) {
	long width = last_dim(c->in[0]), end = (row + 1) * width;
	const float *gates = c->in[0].data, *ups = c->in[1].data, *dys = c->in[2].data;
	float *d_gates = c->out[0].data, *d_ups = c->out[1].data;
	for (long i = row * width; i < end; i += LANES) {
		vec gate = load_floats(gates + i, end - i), dy = load_floats(dys + i, end - i), open = sigmoid(gate);
		store_floats(d_gates + i, dy * load_floats(ups + i, end - i) * open * (1 + gate * (1 - open)), end - i);
		store_floats(d_ups + i, dy * gate * open, end - i);
	}
}

// swiglu_backward: gate, up, dy → d gate, d up.
TUNED void swiglu_backward(const call *c) { each_row(c, last_dim(c->in[0]), swiglu_row_backward); }
