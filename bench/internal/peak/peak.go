// Package peak measures the most that a processor can do, with loops that share no code with Forage's kernels.
package peak

/*
#cgo CFLAGS: -O2
#include <stdint.h>

#ifdef __x86_64__
// Twelve sums that do not depend on one another keep every multiplier busy.
#define TWELVE(op, r) ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" op " %%" r "14, %%" r "15, %%" r "\\sum\n.endr\n"
#define VECTORS "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
	"xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"
#define REPEAT(turns, body) __asm__ volatile("vzeroall\n1:\n" body "dec %0\njnz 1b\nvzeroupper" : "+r"(turns) : : VECTORS, "cc")

// Each returns the operations that it did.
static double avx2(long turns) { double done = turns * 12.0 * 16; REPEAT(turns, TWELVE("vfmadd231ps", "ymm")); return done; }
static double avx512(long turns) { double done = turns * 12.0 * 32; REPEAT(turns, TWELVE("vfmadd231ps", "zmm")); return done; }
static double avx512_bf16(long turns) { double done = turns * 12.0 * 64; REPEAT(turns, TWELVE("vdpbf16ps", "zmm")); return done; }

static double amx(long turns) {
	uint8_t config[64] = {1};
	for (int tile = 0; tile < 8; tile++) config[16 + 2 * tile] = 64, config[48 + tile] = 16;
	turns /= 8;
	double done = turns * 4.0 * 2 * 16 * 16 * 32;
	__asm__ volatile("ldtilecfg %0" : : "m"(config));
	REPEAT(turns, ".irp sum,0,1,2,3\ntdpbf16ps %%tmm6, %%tmm7, %%tmm\\sum\n.endr\n");
	__asm__ volatile("tilerelease");
	return done;
}

static double multiply(int set, long turns) { return (double (*[])(long)){avx2, avx512, avx512_bf16, amx}[set - 1](turns); }
#else
static double multiply(int set, long turns) { return 0; }
#endif
*/
import "C"

import (
	"bytes"
	"runtime"
	"sync"
	"time"

	"github.com/forage/forage/internal/device/cpu"
)

// FLOPs returns the operations a second of all cores, with the fastest instruction that multiplies such numbers.
// It is 0 on a processor that has no tuned kernels.
func FLOPs(isBFloat16 bool) (most float64) {
	for _, set := range cpu.Available()[1:] {
		if isBFloat16 || set <= cpu.AVX512 {
			most = max(most, fastest(func(int) float64 { return float64(C.multiply(C.int(set), 1<<22)) }))
		}
	}
	return most
}

// Bandwidth returns the bytes a second that all cores read from memory.
func Bandwidth() float64 {
	const farBeyondTheCaches = 2 << 30
	memory := bytes.Repeat([]byte{1}, farBeyondTheCaches)
	share := len(memory) / runtime.GOMAXPROCS(0)
	return fastest(func(core int) float64 { return float64(bytes.Count(memory[core*share:][:share], []byte{1})) })
}

// fastest has every core do some work, over and over, and returns the best rate.
func fastest(work func(core int) (done float64)) (best float64) {
	const patience = 5 * time.Second // since other tenants of a shared machine can halve its speed for seconds
	for began := time.Now(); time.Since(began) < patience; {
		var cores sync.WaitGroup
		done, start := make([]float64, runtime.GOMAXPROCS(0)), time.Now()
		for core := range done {
			cores.Go(func() { done[core] = work(core) })
		}
		cores.Wait()
		best = max(best, done[0]*float64(len(done))/time.Since(start).Seconds())
	}
	return best
}
