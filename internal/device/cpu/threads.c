// Spreads a kernel's items over the caller and some threads of its pool.
//
// One job is open at a time. Waking a thread takes as long as a small product, so a helper that runs out of items
// watches for the next job before it goes back to the pool. It watches longer after long work, since a virtual machine
// may wake it on a core that is busy, and take milliseconds to move it.
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

#include "kernels.h"

enum { MOST_THREADS = 64, LEAST_LINGER_NANOSECONDS = 100000, MOST_LINGER_NANOSECONDS = 5000000 };

// Each thread starts on a run of neighbouring items, so that what it prefetches is its own. Then it helps with the other runs.
typedef struct {
	_Alignas(64) atomic_long next;
	long end;
} run;

typedef struct {
	void (*work)(const void *, long);
	const void *shared;
	int threads;
	atomic_int arrivals;
	run runs[MOST_THREADS];
} job;

static atomic_flag has_owner = ATOMIC_FLAG_INIT;
static job *_Atomic open_job;
static atomic_int visitors; // threads that may hold a pointer to the open job
static atomic_int helpers;  // tasks that are in the pool's queue, or running

static bool take_items(job *j, int first_run) {
	bool has_worked = false;
	for (int i = 0; i < j->threads; i++) {
		run *r = &j->runs[(first_run + i) % j->threads];
		for (long item; r->next < r->end && (item = r->next++) < r->end;) {
			j->work(j->shared, item);
			has_worked = true;
		}
	}
	return has_worked;
}

static bool visit_open_job(void) {
	if (!open_job) return false;
	visitors++;
	job *j = open_job;
	bool has_worked = j && take_items(j, ++j->arrivals % j->threads);
	visitors--;
	return has_worked;
}

// relax waits a little. It yields now and then, in case the thread that is waited for has no core.
static void relax(unsigned turn) {
	if (turn % 64 == 63) sched_yield();
#ifdef __x86_64__
	__builtin_ia32_pause();
#endif
}

static int64_t nanoseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void help(void *unused) {
	(void)unused;
	int64_t idle_since = nanoseconds(), linger = LEAST_LINGER_NANOSECONDS;
	for (unsigned turn = 0;; turn++) {
		int64_t before = nanoseconds();
		if (before - idle_since > linger) break;
		if (visit_open_job()) {
			idle_since = nanoseconds();
			int64_t worked = idle_since - before;
			if (worked > LEAST_LINGER_NANOSECONDS) linger += worked;
			if (linger > MOST_LINGER_NANOSECONDS) linger = MOST_LINGER_NANOSECONDS;
		}
		relax(turn);
	}
	helpers--;
}

static void call_helpers(const thread_pool *pool, int wanted) {
	for (int missing = wanted - helpers; missing > 0; missing--) {
		helpers++;
		if (!pool->schedule(pool->pool, help)) helpers--;
	}
}

void forage_parallel(const thread_pool *pool, long count, void (*work)(const void *, long), const void *shared) {
	int threads = pool->threads < MOST_THREADS ? pool->threads : MOST_THREADS;
	if (threads > count) threads = (int)count;
	if (threads <= 1) {
		for (long item = 0; item < count; item++) work(shared, item);
		return;
	}

	job j;
	j.work = work;
	j.shared = shared;
	j.threads = threads;
	atomic_init(&j.arrivals, 0);
	for (int i = 0; i < threads; i++) {
		atomic_init(&j.runs[i].next, count * i / threads);
		j.runs[i].end = count * (i + 1) / threads;
	}
	for (unsigned turn = 0; atomic_flag_test_and_set(&has_owner); turn++) {
		if (!visit_open_job()) relax(turn);
	}
	open_job = &j;
	call_helpers(pool, threads - 1);
	// The owner takes whatever no helper has, so it never waits for a task that is still in the pool's queue.
	take_items(&j, 0);
	open_job = NULL;
	for (unsigned turn = 0; visitors > 0; turn++) relax(turn);
	atomic_flag_clear(&has_owner);
}
