package state

// SharedPrefix counts the leading tokens that a and b have in common. Attention is causal,
// so all that is computed for those tokens is common too.
func SharedPrefix(a, b []int32) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
