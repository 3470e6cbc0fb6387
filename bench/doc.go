// Package bench times the loss kernels, prefill, decode and a training step:
//
//	go test -bench . ./bench
//
// FORAGE_TEST_DEVICE=cuda runs them on a GPU. Weights are random, so nothing is downloaded.
package bench
