// Sums over a vocabulary, for training and for sampling.

// tempered reads logits times a factor. Those past the count get no probability.
INLINE vec tempered(const float *logits, long count, float factor) {
	vec x = load_floats(logits, count) * factor;
	return count >= LANES ? x : choose(lane_numbers() < (int32_t)count, x, broadcast(HIDDEN));
}

INLINE float peak_logit(const float *logits, long count, float factor) {
	vec peaks = broadcast(HIDDEN);
	for (long i = 0; i < count; i += LANES) peaks = larger(peaks, tempered(logits + i, count - i, factor));
	return peak_of(peaks);
}

TUNED void row_log_prob(const call *c, long row) {
	enum { RUN = 1024 }; // terms that are summed in float32, before their sum joins the others in float64
	long vocabulary = c->in[0].dims[1];
	const float *logits = (const float *)c->in[0].data + row * vocabulary;
	float factor = 1 / *(const float *)c->in[2].data, peak = peak_logit(logits, vocabulary, factor);
	double mass = 0, moment = 0;
	for (long start = 0; start < vocabulary; start += RUN) {
		vec masses = {0}, moments = {0};
		for (long i = start; i < least(start + RUN, vocabulary); i += LANES) {
			vec shifted = tempered(logits + i, vocabulary - i, factor) - peak, weight = exponential(shifted);
			masses += weight;
			moments = multiply_add(weight, shifted, moments);
		}
		mass += sum_of(masses);
		moment += sum_of(moments);
	}
	double log_mass = log(mass);
	((float *)c->out[0].data)[row] = (logits[((const int32_t *)c->in[1].data)[row]] * factor - peak) - log_mass;
	((float *)c->out[1].data)[row] = log_mass - moment / mass;
	((float *)c->out[2].data)[row] = peak + log_mass;
}

// log_probs: logits, tokens, temperature → each row's log-probability of its token, entropy, and logarithm of the denominator.
TUNED void log_probs(const call *c) { each_row(c, c->in[0].dims[1], row_log_prob); }

TUNED void row_log_prob_backward(const call *c, long row) {
	long vocabulary = c->in[0].dims[1];
	const float *logits = (const float *)c->in[0].data + row * vocabulary;
	float *d_logits = (float *)c->out[0].data + row * vocabulary, factor = 1 / *(const float *)c->in[2].data;
	float entropy = ((const float *)c->in[3].data)[row], log_mass = ((const float *)c->in[4].data)[row];
	float d_log_prob = factor * ((const float *)c->in[5].data)[row], d_entropy = factor * ((const float *)c->in[6].data)[row];
	for (long i = 0; i < vocabulary; i += LANES) {
		vec log_prob = tempered(logits + i, vocabulary - i, factor) - log_mass;
		store_floats(d_logits + i, -exponential(log_prob) * (d_log_prob + d_entropy * (log_prob + entropy)), vocabulary - i);
	}
	d_logits[((const int32_t *)c->in[1].data)[row]] += d_log_prob;
}

// log_probs_backward: logits, tokens, temperature, entropies, log masses, d log-probabilities, d entropies → d logits, in place.
TUNED void log_probs_backward(const call *c) { each_row(c, c->in[0].dims[1], row_log_prob_backward); }

TUNED void bin_mass(const call *c, long bin) {
	long size = c->in[0].dims[2];
	const float *logits = (const float *)c->in[0].data + bin * size;
	float factor = 1 / ((const float *)c->in[1].data)[bin / c->in[0].dims[1]], peak = peak_logit(logits, size, 1);
	vec masses = {0};
	// The peak is taken off first, or its own weight would not be 1 at a temperature near 0.
	for (long i = 0; i < size; i += LANES) masses += exponential((tempered(logits + i, size - i, 1) - peak) * factor);
	peak /= ((const float *)c->in[1].data)[bin / c->in[0].dims[1]];
	((float *)c->out[0].data)[bin] = peak;
	((float *)c->out[1].data)[bin] = peak + logf(sum_of(masses));
}

// bin_masses: logits [rows, bins, size], temperatures [rows] → each bin's largest tempered logit, and the logarithm of its mass.
TUNED void bin_masses(const call *c) { each_row(c, c->in[0].dims[2], bin_mass); }
