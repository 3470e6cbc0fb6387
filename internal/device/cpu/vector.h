// Loads, stores and functions of whole vectors. A count says how many numbers are left, and may be more than a vector holds.

// HIDDEN stands for the score of something that gets no probability. It is finite, so that differences of such scores are not NaN.
#define HIDDEN -1e30f

INLINE vec load_floats(const float *from, long count) {
	if (count < LANES) return load_few(from, count);
	vec x;
	memcpy(&x, from, sizeof x);
	return x;
}

INLINE void store_floats(float *to, vec x, long count) {
	if (count < LANES) store_few(to, x, count);
	else memcpy(to, &x, sizeof x);
}

INLINE vec choose(ivec where, vec yes, vec no) { return (vec)((where & (ivec)yes) | (~where & (ivec)no)); }

INLINE ivec lane_numbers(void) {
	ivec numbers = {0};
	UNROLL for (int i = 0; i < LANES; i++) numbers[i] = i;
	return numbers;
}

// load reads float32 or bfloat16 from an index on, with zeros past the count.
INLINE vec load(array a, long at, long count) {
	if (count <= 0) return (vec){0};
	if (a.is_bfloat16) return (vec)(load_halves((const uint16_t *)a.data + at, count) << 16);
	return load_floats((const float *)a.data + at, count);
}

// store rounds to the nearest even bfloat16, if the array holds those.
INLINE void store(array a, long at, vec x, long count) {
	if (!a.is_bfloat16) {
		store_floats((float *)a.data + at, x, count);
		return;
	}
	uvec bits = (uvec)x;
	uvec rounded = bits + 0x7fff + (bits >> 16 & 1);
	store_halves((uint16_t *)a.data + at, (uvec)choose(x == x, (vec)rounded, broadcast(NAN)) >> 16, count);
}

INLINE const char *address_of(array a, long at) { return (const char *)a.data + at * (a.is_bfloat16 ? 2 : 4); }

INLINE array from_index(array a, long at) { return (array){.data = (void *)address_of(a, at), .is_bfloat16 = a.is_bfloat16}; }

// prefetch asks for some numbers to be brought into the second-level cache.
INLINE void prefetch(array a, long at, long count) {
	for (const char *line = address_of(a, at); line < address_of(a, at + count); line += 64) __builtin_prefetch(line, 0, 2);
}

INLINE float sum_of(vec x) {
	UNROLL for (int width = LANES / 2; width > 0; width /= 2) UNROLL for (int i = 0; i < width; i++) x[i] += x[i + width];
	return x[0];
}

INLINE float peak_of(vec x) {
	UNROLL for (int width = LANES / 2; width > 0; width /= 2) {
		UNROLL for (int i = 0; i < width; i++) x[i] = x[i] > x[i + width] ? x[i] : x[i + width];
	}
	return x[0];
}

// exponential is within two units of the last place. It is 0 below -87.7, stops growing at 88, and keeps a NaN.
INLINE vec exponential(vec x) {
	x = smaller(broadcast(88), larger(broadcast(-88), x)); // these return their second operand if one is NaN
	// Adding 1.5 × 2²³ rounds x / ln 2 to a whole n, and leaves n + 127, the exponent of 2ⁿ, in the lowest bits.
	const vec rounder = broadcast(0x1.8p23f + 127);
	vec shifted = multiply_add(x, broadcast(1.44269504f), rounder);
	vec n = shifted - rounder;
	// ln 2 is taken in two parts, the first of which multiplies exactly.
	vec r = multiply_add(n, broadcast(-0.693359375f), x);
	r = multiply_add(n, broadcast(2.12194440e-4f), r);
	const float taylor[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
	vec series = broadcast(1.f / 5040);
	UNROLL for (int i = 0; i < 7; i++) series = multiply_add(series, r, broadcast(taylor[i]));
	return series * (vec)((uvec)shifted << 23);
}
