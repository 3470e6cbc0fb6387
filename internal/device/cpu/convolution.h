// A causal convolution of each channel along a forest's paths, and then SiLU. An item of work is a strip of the channels.

enum { STRIP = 256 };

// taps_of lists the tokens that a token's taps read, its own first, and returns how many there are.
INLINE int taps_of(const call *c, long token, long *read) {
	const int32_t *parents = c->in[2].data;
	int count = 0;
	for (; token >= 0 && count < c->in[1].dims[0]; token = parents[token]) read[count++] = token;
	return count;
}

INLINE vec convolved(const call *c, const long *read, int count, long channel) {
	long taps = c->in[1].dims[0], channels = c->in[1].dims[1], left = channels - channel;
	const float *x = (const float *)c->in[0].data + channel, *weights = (const float *)c->in[1].data + channel;
	vec sum = {0};
	for (int i = 0; i < count; i++) {
		sum = multiply_add(load_floats(x + read[i] * channels, left), load_floats(weights + (taps - 1 - i) * channels, left), sum);
	}
	return sum;
}

TUNED void convolve_token(const call *c, long token) {
	long channels = c->in[1].dims[1], read[c->in[1].dims[0]];
	int count = taps_of(c, token, read);
	for (long channel = 0; channel < channels; channel += LANES) {
		vec sum = convolved(c, read, count, channel);
		store_floats((float *)c->out[0].data + token * channels + channel, sum / (1 + exponential(-sum)), channels - channel);
	}
}

// tree_convolution: x, weights, parents → y.
TUNED void tree_convolution(const call *c) { each_row(c, last_dim(c->in[0]), convolve_token); }

TUNED void convolve_strip_backward(const void *shared, long strip) {
	const call *c = shared;
	long taps = c->in[1].dims[0], channels = c->in[1].dims[1], end = least((strip + 1) * STRIP, channels), read[taps];
	const float *x = c->in[0].data, *weights = c->in[1].data, *dy = c->in[3].data;
	float *dx = c->out[0].data, *d_weights = c->out[1].data;
	for (long token = 0; token < c->in[0].dims[0]; token++) {
		int count = taps_of(c, token, read);
		for (long channel = strip * STRIP; channel < end; channel += LANES) {
			long left = channels - channel;
			vec sum = convolved(c, read, count, channel), sigmoid = 1 / (1 + exponential(-sum));
			vec d_sum = load_floats(dy + token * channels + channel, left) * sigmoid * (1 + sum * (1 - sigmoid));
			for (int i = 0; i < count; i++) {
				long input = read[i] * channels + channel, weight = (taps - 1 - i) * channels + channel;
				// Parents come first, so a token's own tap is the first to reach it.
				put(dx + input, d_sum * load_floats(weights + weight, left), left, i > 0);
				put(d_weights + weight, d_sum * load_floats(x + input, left), left, true);
			}
		}
	}
}

// tree_convolution_backward: x, weights, parents, dy → dx, d weights.
TUNED void tree_convolution_backward(const call *c) {
	memset(c->out[1].data, 0, size_of(c->out[1]) * sizeof(float));
	forage_parallel(&c->pool, divide_up(c->in[1].dims[1], STRIP), convolve_strip_backward, c);
}
