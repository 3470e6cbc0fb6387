package device

/*
#include <malloc.h>
#include <unistd.h>

// Only the first arena can grow without mapping, and a thread keeps the arena that it first gets.
// So this has to be said before any thread starts. A GPU's host gains nothing, and has many cores to contend.
__attribute__((constructor)) static void use_one_arena(void) {
	if (access("/dev/nvidiactl", F_OK) != 0) mallopt(M_ARENA_MAX, 1);
}

static void retain(void) {
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
}

static void map_large_blocks(void) {
	mallopt(M_MMAP_MAX, 65536);
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
}
*/
import "C"

// retainFreedMemory stops the C library from handing large blocks back to the kernel. The CPU plugin
// allocates scratch and results anew for every call, and would spend a quarter of its time on page faults.
func retainFreedMemory() { C.retain() }

// ReturnLargeBlocks has the whole process hand blocks of 32 MiB or more back to the kernel after all.
// The holes that they would leave are seldom of the size that is wanted next.
func ReturnLargeBlocks() { C.map_large_blocks() }
