// Compares every kernel with its textbook formula in float64, at shapes that are no multiple of a vector.
// The arguments are the numbers of the instruction sets to test.
#include "../permission.h"
#include "check.h"
#include "recurrent_test.h"
#include "retrieval_test.h"

// With half, b is bfloat16 as a weight is, unless both are activations, as in a weight's gradient.
static void test_product(long m, long n, long depth, int a_axis, int b_axis, bool half) {
	array a = a_axis ? noise(false, DIMS(m, depth)) : noise(false, DIMS(depth, m));
	array b = b_axis ? noise(half, DIMS(n, depth)) : noise(half && a_axis, DIMS(depth, n));
	array got = blank(false, DIMS(m, n)), total = noise(false, DIMS(m, n));
	double *want = zeros(m * n), *want_total = zeros(size(total)), *left = zeros(size(a)), *right = zeros(size(b));
	bool rounds = half && set >= AVX512_BF16;
	for (long i = 0; i < size(a); i++) left[a_axis ? i : i % m * depth + i / m] = rounds ? rounded(get(a, i)) : get(a, i);
	for (long i = 0; i < size(b); i++) right[b_axis ? i : i % n * depth + i / n] = rounds ? rounded(get(b, i)) : get(b, i);
	for (long i = 0; i < size(total); i++) want_total[i] = get(total, i);
	for (long i = 0; i < m * n; i++) {
		for (long k = 0; k < depth; k++) want[i] += left[i / n * depth + k] * right[i % n * depth + k];
		want_total[i] += want[i];
	}
	char what[80];
	snprintf(what, sizeof what, "product %ld by %ld over %ld, axes %d %d, half %d", m, n, depth, a_axis, b_axis, half);
	run("product", ARRAYS(a, b), ARRAYS(got), NUMBERS(a_axis, b_axis, half));
	expect(what, got, want, 1e-6 * (depth + 10));
	run("add_product", ARRAYS(a, b, total), ARRAYS(total), NUMBERS(a_axis, b_axis, half));
	expect(what, total, want_total, 1e-6 * (depth + 10));
	free_all();
}

// attend_plainly takes one head of one query, and the indices of the keys that it sees. With d_out it adds to three gradients too.
static void attend_plainly(array q, long at, array k, array v, const long *keys, long count, double *out, array *d_out, double **d) {
	long dim = q.dims[2];
	double weights[count], mass = 0, expected = 0;
	for (long j = 0; j < count; j++) {
		double score = 0;
		for (long i = 0; i < dim; i++) score += get(q, at + i) * get(k, keys[j] + i);
		mass += weights[j] = exp(score / sqrt(dim));
	}
	for (long j = 0; j < count; j++) for (long i = 0; i < dim; i++) out[at + i] += weights[j] / mass * get(v, keys[j] + i);
	for (long i = 0; d_out && i < dim; i++) expected += out[at + i] * get(*d_out, at + i);
	for (long j = 0; d_out && j < count; j++) {
		double d_weight = 0;
		for (long i = 0; i < dim; i++) d_weight += get(*d_out, at + i) * get(v, keys[j] + i);
		double d_score = weights[j] / mass * (d_weight - expected) / sqrt(dim);
		for (long i = 0; i < dim; i++) {
			d[0][at + i] += d_score * get(k, keys[j] + i);
			d[1][keys[j] + i] += d_score * get(q, at + i);
			d[2][keys[j] + i] += weights[j] / mass * get(*d_out, at + i);
		}
	}
}

static void test_tree(long heads, long kv_heads, long dim) {
	enum { BLOCK = 37, BLOCKS = 5, TOKENS = BLOCK * BLOCKS };
	int parents[TOKENS], ends[TOKENS];
	for (int i = 0; i < TOKENS; i++) {
		parents[i] = i == 90 ? 80 : i == 120 ? 3 : i == 160 || i > 180 ? -1 : i - 1;
		for (int j = i; j >= 0; j = parents[j]) ends[j] = i + 1;
	}
	array visible = blank(false, DIMS(BLOCKS, TOKENS)), visible_ends = like(visible);
	for (int block = 0; block < BLOCKS; block++) {
		int at = block * TOKENS;
		for (int j = 0; j < (block + 1) * BLOCK; j++) {
			if (ends[j] <= block * BLOCK) continue;
			ints(visible)[at] = j;
			ints(visible_ends)[at++] = ends[j];
		}
		for (; at < (block + 1) * TOKENS; at++) ints(visible)[at] = ints(visible_ends)[at] = 0;
	}
	array q = noise(false, DIMS(TOKENS, heads, dim)), d_out = noise(false, DIMS(TOKENS, heads, dim));
	array k = noise(false, DIMS(TOKENS, kv_heads, dim)), v = noise(false, DIMS(TOKENS, kv_heads, dim));
	double *want = zeros(size(q)), *d[] = {zeros(size(q)), zeros(size(k)), zeros(size(v))};
	for (long head = 0; head < TOKENS * heads; head++) {
		long keys[TOKENS], count = 0;
		for (int j = head / heads; j >= 0; j = parents[j]) keys[count++] = (j * kv_heads + head % heads / (heads / kv_heads)) * dim;
		attend_plainly(q, head * dim, k, v, keys, count, want, &d_out, d);
	}
	array out = like(q), log_masses = blank(false, DIMS(TOKENS, heads));
	array got[] = {like(q), like(k), like(v), blank(false, DIMS(kv_heads, 3, 2, TOKENS, dim))};
	run("tree_attention", ARRAYS(q, k, v, visible, visible_ends), ARRAYS(out, log_masses), NULL);
	run("tree_attention_backward", ARRAYS(q, k, v, visible, visible_ends, out, log_masses, d_out), got, NULL);
	expect("tree attention", out, want, 1e-5);
	for (int i = 0; i < 3; i++) expect("the gradient of tree attention", got[i], d[i], 5e-5);
	free_all();
}

// Every place of the cache that holds no token is NaN.
static void test_pages(long heads, long kv_heads, long dim, long tokens, bool half) {
	enum { ROWS = 4, PAGE = 6, WIDTH = 53 };
	long starts[ROWS] = {0, 290, 0, 17}, counts[ROWS] = {tokens, tokens, 0, (tokens + 1) / 2}, width = kv_heads * dim;
	array tables = blank(false, DIMS(ROWS, WIDTH)), start_list = blank(false, DIMS(ROWS)), count_list = like(start_list);
	array keys = blank(half, DIMS(ROWS * WIDTH, PAGE, kv_heads, dim)), values = like(keys), whole_keys = like(keys), whole_values = like(keys);
	array q = noise(false, DIMS(ROWS * tokens, heads, dim));
	array k = noise(false, DIMS(ROWS * tokens, kv_heads, dim)), v = noise(false, DIMS(ROWS * tokens, kv_heads, dim));
	double *want = zeros(size(q));
	for (long i = 0; i < ROWS * WIDTH; i++) ints(tables)[i] = i * 7 % (ROWS * WIDTH);
	for (long row = 0; row < ROWS; row++) {
		ints(start_list)[row] = starts[row];
		ints(count_list)[row] = counts[row];
		long places[PAGE * WIDTH], seen[PAGE * WIDTH];
		for (long j = 0; j < starts[row] + counts[row]; j++) {
			long token = row * tokens + j - starts[row], at = places[j] = (ints(tables)[row * WIDTH + j / PAGE] * PAGE + j % PAGE) * width;
			for (long i = 0; i < width; i++) {
				set_to(whole_keys, at + i, j < starts[row] ? drand48() : get(k, token * width + i));
				set_to(whole_values, at + i, j < starts[row] ? drand48() : get(v, token * width + i));
				if (j >= starts[row]) continue;
				set_to(keys, at + i, get(whole_keys, at + i));
				set_to(values, at + i, get(whole_values, at + i));
			}
			for (long head = 0; j >= starts[row] && head < heads; head++) {
				for (long i = 0; i <= j; i++) seen[i] = places[i] + head / (heads / kv_heads) * dim;
				attend_plainly(q, (token * heads + head) * dim, whole_keys, whole_values, seen, j + 1, want, NULL, NULL);
			}
		}
	}
	// With two threads an item is a whole row, and with three a key-value head.
	for (int count = 2; count <= 3; count++) {
		threads = count;
		array out = like(q);
		run("paged_attention", ARRAYS(q, k, v, keys, values, tables, start_list, count_list), ARRAYS(out, keys, values), NULL);
		expect("paged attention", out, want, 1e-5);
	}
	size_t bytes = size(keys) * (half ? 2 : 4);
	if (memcmp(keys.data, whole_keys.data, bytes) || memcmp(values.data, whole_values.data, bytes)) {
		printf("set %d: the cache was written wrongly\n", set);
		failures++;
	}
	free_all();
}

static void test_copy(bool half) {
	array pages = noise(half, DIMS(4, 3, 5)), from = blank(false, DIMS(3)), to = like(from);
	memcpy(from.data, (int32_t[]){0, 3, 1}, 12);
	memcpy(to.data, (int32_t[]){3, 2, 4}, 12);
	double *want = zeros(size(pages));
	for (long i = 0; i < size(pages); i++) want[i] = get(pages, (int[]){0, 1, 3, 0}[i / 15] * 15 + i % 15);
	run("copy_pages", ARRAYS(pages, from, to), ARRAYS(pages, blank(half, DIMS(3, 15))), NULL);
	expect("copied pages", pages, want, 0);
	free_all();
}

static void test_norm(long rows, long width, bool half) {
	array x = noise(false, DIMS(rows, width)), dy = noise(false, DIMS(rows, width)), weight = noise(half, DIMS(width));
	array y = like(x), dx = like(x), d_weight = blank(false, DIMS(width));
	double *want = zeros(size(x)), *want_dx = zeros(size(x)), *want_d_weight = zeros(width);
	for (long at = 0; at < size(x); at += width) {
		double square = 0.01, along = 0;
		for (long i = 0; i < width; i++) {
			square += pow(get(x, at + i), 2) / width;
			along += get(dy, at + i) * get(weight, i) * get(x, at + i) / width;
		}
		for (long i = 0; i < width; i++) {
			want[at + i] = get(x, at + i) / sqrt(square) * get(weight, i);
			want_dx[at + i] = get(dy, at + i) * get(weight, i) / sqrt(square) - get(x, at + i) * along / pow(square, 1.5);
			want_d_weight[i] += get(dy, at + i) * get(x, at + i) / sqrt(square);
		}
	}
	run("rms_norm", ARRAYS(x, weight), ARRAYS(y), NUMBERS(0.01));
	run("rms_norm_backward", ARRAYS(x, weight, dy), ARRAYS(dx, d_weight, blank(false, DIMS(7, width))), NUMBERS(0.01));
	expect("norm", y, want, 1e-6);
	expect("the gradient of a norm's input", dx, want_dx, 1e-5);
	expect("the gradient of a norm's weight", d_weight, want_d_weight, 1e-4);
	free_all();
}

static void test_rotate(long dim, double sign) {
	array x = noise(false, DIMS(5, 3, dim)), angles = noise(false, DIMS(5, dim)), y = like(x);
	double *want = zeros(size(x));
	for (long i = 0, half = dim / 2; i < size(x); i++) {
		long angle = i / dim / 3 * dim + i % half;
		double partner = i % dim < half ? -get(x, i + half) : get(x, i - half);
		want[i] = get(x, i) * get(angles, angle) + sign * partner * get(angles, angle + half);
	}
	run("rotate", ARRAYS(x, angles), ARRAYS(y), NUMBERS(sign));
	expect("rotation", y, want, 1e-6);
	free_all();
}

static void test_swiglu(long rows, long width) {
	array gate = noise(false, DIMS(rows, width)), up = noise(false, DIMS(rows, width)), dy = noise(false, DIMS(rows, width));
	array y = like(gate), d_gate = like(gate), d_up = like(gate);
	double *want = zeros(size(y)), *want_gate = zeros(size(y)), *want_up = zeros(size(y));
	set_to(gate, 0, -300);
	set_to(gate, 1, 300);
	for (long i = 0; i < size(y); i++) {
		double g = get(gate, i), open = 1 / (1 + exp(-g));
		want[i] = g * open * get(up, i);
		want_gate[i] = get(dy, i) * get(up, i) * (open + g * open * open * exp(-g));
		want_up[i] = get(dy, i) * g * open;
	}
	run("swiglu", ARRAYS(gate, up), ARRAYS(y), NULL);
	run("swiglu_backward", ARRAYS(gate, up, dy), ARRAYS(d_gate, d_up), NULL);
	expect("SwiGLU", y, want, 1e-6);
	expect("the gradient of a gate", d_gate, want_gate, 1e-6);
	expect("the gradient of what is gated", d_up, want_up, 1e-6);
	free_all();
}

static void test_softmax(long rows, long count) {
	array logits = noise(false, DIMS(rows, count)), d_log_probs = noise(false, DIMS(rows)), d_entropies = noise(false, DIMS(rows));
	array tokens = blank(false, DIMS(rows)), temperatures = like(tokens), got[] = {like(tokens), like(tokens), like(tokens)};
	double *want[] = {zeros(rows), zeros(rows), zeros(rows)}, *peaks = zeros(rows), *want_d = zeros(size(logits)), t = 0.25;
	set_to(logits, 0, -1e30);
	for (long row = 0; row < rows; row++) {
		long at = row * count, token = ints(tokens)[row] = count - 1 - row % (count - 1);
		set_to(temperatures, row, t);
		double mass = 0;
		peaks[row] = -INFINITY;
		for (long i = 0; i < count; i++) mass += exp(get(logits, at + i) / t);
		for (long i = 0; i < count; i++) {
			double log_prob = get(logits, at + i) / t - log(mass);
			want[1][row] -= exp(log_prob) * log_prob;
			peaks[row] = fmax(peaks[row], get(logits, at + i) / t);
		}
		want[2][row] = log(mass);
		want[0][row] = get(logits, at + token) / t - log(mass);
		for (long i = 0; i < count; i++) {
			double log_prob = get(logits, at + i) / t - log(mass), p = exp(log_prob);
			want_d[at + i] = (get(d_log_probs, row) * ((i == token) - p) - get(d_entropies, row) * p * (log_prob + want[1][row])) / t;
		}
	}
	run("bin_masses", ARRAYS({logits.data, (int64_t[]){rows, 1, count}, 3}, temperatures), got, NULL);
	expect("the peak of a bin", got[0], peaks, 1e-6);
	expect("the mass of a bin", got[1], want[2], 1e-6);
	run("log_probs", ARRAYS(logits, tokens, temperatures), got, NULL);
	for (int i = 0; i < 3; i++) expect("log-probabilities", got[i], want[i], 1e-6);
	run("log_probs_backward", ARRAYS(logits, tokens, temperatures, got[1], got[2], d_log_probs, d_entropies), ARRAYS(logits), NULL);
	expect("the gradient of logits", logits, want_d, 2e-5);
	free_all();
}

static void test_adamw(long count, bool half) {
	enum { OFFSET = 3 };
	array weights = noise(half, DIMS(count)), gradients = noise(false, DIMS(count)), coefficients = blank(false, DIMS(7)), vectors[3];
	double k[] = {0.5, 0.1, 0.02, 0.3, 4, 1e-3, 0.05}, *want[3], *want_weights = zeros(count);
	for (int i = 0; i < 7; i++) set_to(coefficients, i, k[i]);
	for (int v = 0; v < 3; v++) { // means, mean squares and masters
		vectors[v] = noise(false, DIMS(OFFSET + count + 2));
		want[v] = zeros(size(vectors[v]));
		for (long i = 0; i < size(vectors[v]); i++) set_to(vectors[v], i, want[v][i] = v == 1 ? fabs(get(vectors[v], i)) : get(vectors[v], i));
	}
	for (long i = OFFSET; i < OFFSET + count; i++) {
		double gradient = get(gradients, i - OFFSET) * k[0], weight = half ? want[2][i] : get(weights, i - OFFSET);
		want[0][i] = (1 - k[1]) * want[0][i] + k[1] * gradient;
		want[1][i] = (1 - k[2]) * want[1][i] + k[2] * gradient * gradient;
		want_weights[i - OFFSET] = weight * (1 - k[6]) - k[3] * want[0][i] / (sqrt(want[1][i] * k[4]) + k[5]);
		if (half) want[2][i] = want_weights[i - OFFSET];
	}
	array in[] = {weights, gradients, coefficients, vectors[0], vectors[1], vectors[2]};
	run("adamw", in, ARRAYS(weights, vectors[0], vectors[1], vectors[2]), NUMBERS(OFFSET, half));
	for (long i = 0; half && i < count; i++) want_weights[i] = rounded(get(vectors[2], OFFSET + i));
	for (int v = 0; v < 3; v++) expect("AdamW's state", vectors[v], want[v], 1e-5);
	expect("AdamW's weights", weights, want_weights, half ? 0 : 1e-5);
	free_all();
}

static void test_squares(long count, long parts) {
	array x = noise(false, DIMS(count)), sums = blank(false, DIMS(parts)), total = blank(false, DIMS(1));
	double want = 0, got = 0;
	for (long i = 0; i < count; i++) want += get(x, i) * get(x, i);
	run("sum_squares", ARRAYS(x), ARRAYS(sums), NULL);
	for (long part = 0; part < parts; part++) got += get(sums, part);
	set_to(total, 0, got);
	expect("sum of squares", total, &want, 1e-6);
	free_all();
}

int main(int count, char **sets) {
	// The larger shapes pass the limits of a block: its depth, in place and packed, and its lanes.
	const long products[][3] = {{1, 1, 1}, {3, 70, 33}, {17, 97, 64}, {50, 64, 128}, {101, 7, 45}, {69, 131, 6}, {66, 67, 4226}, {9, 1000, 770}, {330, 65, 1024}};
	const long heads[][3] = {{1, 1, 2}, {4, 2, 12}, {9, 3, 64}, {7, 1, 74}};
	request_amx(); // which is refused where AMX is only emulated
	for (int s = 1; s < count; s++) {
		set = atoi(sets[s]);
		for (int half = 0; half < 2; half++) {
			for (size_t i = 0; i < COUNT(products) && (half || set <= AVX512); i++) {
				for (int form = 0; form < 3; form++) test_product(products[i][0], products[i][1], products[i][2], form > 0, form > 1, half);
			}
			if (set > AVX512) continue; // which differ only in products of bfloat16
			for (size_t i = 0; i < COUNT(heads); i++) {
				if (!half) test_tree(heads[i][0], heads[i][1], heads[i][2]);
				test_pages(heads[i][0], heads[i][1], heads[i][2], 1, half);
				test_pages(heads[i][0], heads[i][1], heads[i][2], 19, half);
				test_texts(heads[i][0], heads[i][1], heads[i][2], half);
				test_rotate(heads[i][2], half ? -1 : 1);
			}
			test_copy(half);
			test_convolution(half ? 2 : 4, half ? 3 : 301);
			test_delta(half ? 1 : 2, half ? 1 : 6, half ? 3 : 19, half ? 2 : 135);
			test_norm(3, 5, half);
			test_norm(401, 131, half);
			test_swiglu(half ? 1 : 401, half ? 3 : 131);
			test_bert_rows(half ? 3 : 401, half ? 5 : 131, half);
			test_codes(half ? 1 : 2, half ? 1 : 3, half ? 32 : 96, half ? 192 : 76, half ? 4 : 132, half);
			test_softmax(half ? 2 : 19, half ? 5 : 2051);
			test_squares(half ? 5 : 100003, 3);
			test_adamw(5, half);
			test_adamw(40001, half);
		}
	}
	printf("%d of %d checks failed\n", failures, checks);
	return failures > 0 || checks == 0;
}
