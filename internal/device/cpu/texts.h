// What an encoder needs beside products: attention within texts that lie end to end, and BERT's norm and activation.

static inline long tokens_before(array lengths, long text) {
	long tokens = 0;
	for (long i = 0; i < text; i++) tokens += ((const int32_t *)lengths.data)[i];
	return tokens;
}

TUNED void attend_within_text(const void *shared, long item) {
	const call *c = shared;
	const array lengths = c->in[3];
	const head_shape s = head_shape_of(c->in[0], c->in[1]);
	long kv_head = item / lengths.dims[0], text = item % lengths.dims[0], length = ((const int32_t *)lengths.data)[text];
	if (length == 0) return;

	// The text is one page of keys. Queries whose time is after its end see all of it.
	long first = tokens_before(lengths, text), at = first * s.kv_heads * s.dim, first_time = c->numbers[0] ? 0 : length;
	const key_list list = {from_index(c->in[1], at), from_index(c->in[2], at), length, .table = (int32_t[]){0}, .page = length};
	for (long query = 0; query < length * s.group; query += PANEL) {
		query_panel p = panel_of(s, kv_head, first, length, query, first_time);
		attend(s, &p, &list, c->in[0], c->out[0], NULL);
	}
}

// text_attention: q, k, v, lengths → out, which is 0 after the last text. The number says whether attention is causal.
TUNED void text_attention(const call *c) {
	const array lengths = c->in[3], out = c->out[0];
	long used = tokens_before(lengths, lengths.dims[0]) * out.dims[1] * out.dims[2];
	memset((float *)out.data + used, 0, (size_of(out) - used) * sizeof(float));
	forage_parallel(&c->pool, c->in[1].dims[1] * lengths.dims[0], attend_within_text, c);
}

TUNED void layer_norm_row(const call *c, long row) {
	const array offset = c->in[2], weight = c->in[3], bias = c->in[4];
	long width = weight.dims[0];
	float *y = (float *)c->out[0].data + row * width;
	vec total = {0};
	for (long i = 0; i < width; i += LANES) {
		vec x = load(c->in[0], row * width + i, width - i) + load(c->in[1], row * width + i, width - i) + load(offset, i, width - i);
		store_floats(y + i, x, width - i);
		total += x;
	}
	float mean = sum_of(total) / width;
	for (long i = 0; i < width; i += LANES) store_floats(y + i, load_floats(y + i, width - i) - mean, width - i);
	float factor = inverse_rms(y, width, c->numbers[0]);
	for (long i = 0; i < width; i += LANES) {
		store_floats(y + i, multiply_add(load_floats(y + i, width - i) * factor, load(weight, i, width - i), load(bias, i, width - i)), width - i);
	}
}

// sum_and_norm: x, change, offset, weight, bias → the layer norm of the sum of the first three. The number is epsilon.
TUNED void sum_and_norm(const call *c) { each_row(c, last_dim(c->in[0]), layer_norm_row); }

// normal_tail is the mass of the standard normal distribution beyond |x|, within 1e-7 (Abramowitz and Stegun, 26.2.17).
INLINE vec normal_tail(vec x) {
	const float terms[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
	vec t = 1 / multiply_add(larger(x, -x), broadcast(0.2316419f), broadcast(1));
	vec series = broadcast(1.330274429f);
	UNROLL for (int i = 0; i < 4; i++) series = multiply_add(series, t, broadcast(terms[i]));
	// Far out the tail is below rounding, and would be a denormal number, which processors are slow at.
	vec density = 0.398942280f * exponential(larger(broadcast(-50), -0.5f * x * x));
	return density * series * t;
}

TUNED void gelu_row(const call *c, long row) {
	const array bias = c->in[1];
	long width = bias.dims[0];
	const float *xs = (const float *)c->in[0].data + row * width;
	float *y = (float *)c->out[0].data + row * width;
	for (long i = 0; i < width; i += LANES) {
		vec x = load_floats(xs + i, width - i) + load(bias, i, width - i), tail = normal_tail(x);
		store_floats(y + i, x * choose(x > 0, 1 - tail, tail), width - i);
	}
}

// gelu: x, bias → the exact GELU of their sum, which may overwrite x.
TUNED void gelu(const call *c) { each_row(c, last_dim(c->in[0]), gelu_row); }
