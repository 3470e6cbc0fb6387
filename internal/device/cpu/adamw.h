// AdamW, in one pass over memory.

TUNED void adamw_run(const void *shared, long item) {
	const call *c = shared;
	const array weights = c->out[0];
	const float *k = c->in[2].data; // as kernels.AdamW.Coefficients lists them
	float scale = k[0], mean_rate = k[1], square_rate = k[2], step_size = k[3], square_correction = k[4], epsilon = k[5], decay = k[6];
	long offset = (long)c->numbers[0], end = least((item + 1) * ITEM_NUMBERS, size_of(weights));
	const float *gradients = c->in[1].data;
	float *means = (float *)c->out[1].data + offset, *squares = (float *)c->out[2].data + offset;
	bool has_masters = c->numbers[1];
	float *masters = has_masters ? (float *)c->out[3].data + offset : weights.data;
	for (long i = item * ITEM_NUMBERS; i < end; i += LANES) {
		vec gradient = load_floats(gradients + i, end - i) * scale, master = load_floats(masters + i, end - i);
		vec mean = load_floats(means + i, end - i), square = load_floats(squares + i, end - i);
		mean += (gradient - mean) * mean_rate;
		square += (gradient * gradient - square) * square_rate;
		master -= mean / (square_root(square * square_correction) + epsilon) * step_size + master * decay;
		store_floats(means + i, mean, end - i);
		store_floats(squares + i, square, end - i);
		store_floats(masters + i, master, end - i);
		if (has_masters) store(weights, i, master, end - i);
	}
}

// adamw: weights, gradients, coefficients, means, mean squares and perhaps masters → all that it changes, in place.
// The last three may hold several tensors. The numbers are the offset at which this one starts, and whether there are masters.
TUNED void adamw(const call *c) { forage_parallel(&c->pool, divide_up(size_of(c->in[0]), ITEM_NUMBERS), adamw_run, c); }
