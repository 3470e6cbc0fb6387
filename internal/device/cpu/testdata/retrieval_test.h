// The tests of the encoders' kernels, and of the scan.

static void test_texts(long heads, long kv_heads, long dim, bool is_causal) {
	const int32_t sizes[] = {1, 77, 8, 0, 130, 0};
	long tokens = 216 + 5;
	array q = noise(false, DIMS(tokens, heads, dim)), k = noise(false, DIMS(tokens, kv_heads, dim)), v = noise(false, k.rank, k.dims);
	array lengths = blank(false, DIMS(COUNT(sizes))), out = like(q);
	memcpy(lengths.data, sizes, sizeof sizes);
	double *want = zeros(size(out));
	for (long text = 0, first = 0; text < (long)COUNT(sizes); first += sizes[text++]) {
		for (long head = first * heads; head < (first + sizes[text]) * heads; head++) {
			long end = is_causal ? head / heads + 1 : first + sizes[text], kv_head = head % heads / (heads / kv_heads);
			double mass = 0;
			for (long key = first; key < end; key++) {
				long at = (key * kv_heads + kv_head) * dim;
				double score = 0;
				for (long d = 0; d < dim; d++) score += get(q, head * dim + d) * get(k, at + d) / sqrt(dim);
				for (long d = 0; d < dim; d++) want[head * dim + d] += exp(score) * get(v, at + d);
				mass += exp(score);
			}
			for (long d = 0; d < dim; d++) want[head * dim + d] /= mass;
		}
	}
	run("text_attention", ARRAYS(q, k, v, lengths), ARRAYS(out), NUMBERS(is_causal));
	expect("attention within texts", out, want, 1e-5);
	free_all();
}

static void test_bert_rows(long rows, long width, bool half) {
	array x = noise(false, DIMS(rows, width)), change = noise(false, DIMS(rows, width)), y = like(x);
	array offset = noise(half, DIMS(width)), weight = noise(half, DIMS(width)), bias = noise(half, DIMS(width));
	double *want = zeros(size(y));
	for (long at = 0; at < size(x); at += width) {
		double mean = 0, variance = 0, *sums = want + at;
		for (long i = 0; i < width; i++) sums[i] = get(x, at + i) + get(change, at + i) + get(offset, i);
		for (long i = 0; i < width; i++) mean += sums[i] / width;
		for (long i = 0; i < width; i++) variance += (sums[i] - mean) * (sums[i] - mean) / width;
		for (long i = 0; i < width; i++) sums[i] = (sums[i] - mean) / sqrt(variance + 0.1) * get(weight, i) + get(bias, i);
	}
	run("sum_and_norm", ARRAYS(x, change, offset, weight, bias), ARRAYS(y), NUMBERS(0.1));
	expect("a layer norm", y, want, 1e-6);

	set_to(x, 0, -300);
	set_to(x, 1, 300);
	for (long i = 0; i < size(x); i++) {
		double sum = get(x, i) + get(bias, i % width);
		want[i] = sum * (1 + erf(sum / sqrt(2))) / 2;
	}
	run("gelu", ARRAYS(x, bias), ARRAYS(x), NULL);
	expect("GELU", x, want, 1e-6);
	free_all();
}

// bytes_of holds random bytes, or else the largest products that a sum of 16 bits must take.
static array bytes_of(int extreme, int rank, const int64_t *dims) {
	array a = blank(false, rank, dims);
	a.data = own(size(a));
	for (long i = 0; i < size(a); i++) ((int8_t *)a.data)[i] = extreme ? extreme : lrand48() % 255 - 127;
	return a;
}

static void test_codes(long tiles, long depth, long bins, long bytes, long count, bool is_extreme) {
	long rows = depth * bins;
	array codes = bytes_of(is_extreme ? -1 : 0, DIMS(tiles, rows, bytes)), queries = bytes_of(is_extreme ? -127 : 0, DIMS(count, 4 * bytes));
	array factors = noise(false, DIMS(tiles, 2, rows)), scales = noise(false, DIMS(count, 2));
	array peaks = blank(false, DIMS(count, tiles, bins)), places = like(peaks), at_places = like(peaks);
	run("code_peaks", ARRAYS(codes, factors, queries, scales), ARRAYS(peaks, places), NULL);

	double *want = zeros(size(peaks));
	for (long i = 0; i < size(peaks); i++) {
		long query = i / (tiles * bins), tile = i / bins % tiles;
		want[i] = -INFINITY;
		for (long place = 0; place < depth; place++) {
			long row = place * bins + i % bins, total = 0;
			for (long d = 0; d < 4 * bytes; d++) {
				int code = ((uint8_t *)codes.data)[(tile * rows + row) * bytes + d % bytes] >> 2 * (d / bytes) & 3;
				total += code * ((int8_t *)queries.data)[query * 4 * bytes + d];
			}
			double product = (total - get(scales, 2 * query + 1)) * get(scales, 2 * query);
			double score = product * get(factors, 2 * tile * rows + row) + get(factors, (2 * tile + 1) * rows + row);
			want[i] = fmax(want[i], score);
			if (ints(places)[i] == place) set_to(at_places, i, score);
		}
	}
	expect("the peak of a bin of codes", peaks, want, 1e-5);
	expect("the score at the place of a peak", at_places, want, 1e-5);
	free_all();
}
