// Linux gives a process AMX's registers only on request, and otherwise kills it at its first use of them.
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline bool request_amx(void) {
#ifdef __x86_64__
	enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
	return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
	return false;
#endif
}
