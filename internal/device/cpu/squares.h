// The sum of an array's squares, for the norm of a gradient.

// square_part takes one of a fixed number of parts of the array.
TUNED void square_part(const void *shared, long part) {
	const call *c = shared;
	const float *x = c->in[0].data;
	long size = size_of(c->in[0]), share = round_up(divide_up(size, size_of(c->out[0])), LANES), end = least((part + 1) * share, size);
	double total = 0;
	for (long start = part * share; start < end; start += ITEM_NUMBERS) { // since a long sum in float32 would lose its small terms
		vec squares = {0};
		for (long i = start; i < least(start + ITEM_NUMBERS, end); i += LANES) {
			vec numbers = load_floats(x + i, end - i);
			squares = multiply_add(numbers, numbers, squares);
		}
		total += sum_of(squares);
	}
	((float *)c->out[0].data)[part] = total;
}

// sum_squares: x in float32 → the sums of its parts' squares, [parts].
TUNED void sum_squares(const call *c) { forage_parallel(&c->pool, size_of(c->out[0]), square_part, c); }
