// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into a program, makes its calls the same in every run, under callgrind or not. It fixes
 * the heap's addresses, the environment, the working directory, ignored signals, the time and
 * random numbers. For programs with one thread.
 */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* Free both in a new process and under valgrind. */
#define HEAP_START ((char *)0x300000000)
#define HEAP_SIZE (1UL << 30)
#define ALIGNMENT 16
#define MOMENT 1700000000

static char *environment[] = {
	"HOME=/nonexistent",
	"LC_ALL=C",
	"TZ=UTC",
	"PYTHONHASHSEED=0",
	"PYTHONMALLOC=malloc",
	"GIT_CONFIG_NOSYSTEM=1",
	"PATH=/usr/bin",
	NULL,
};

__attribute__((constructor)) static void settle(void)
{
	/* Valgrind's launcher gets this library too, and must pass it on. */
	if (strstr(program_invocation_short_name, "valgrind"))
		return;
	environ = environment;
	/* A shell has its background jobs ignore some, and so does nohup. */
	for (int number = 1; number < SIGRTMAX; number++)
		signal(number, SIG_DFL);
	/* Valgrind keeps this signal for itself, and shows it as ignored. */
	signal(SIGRTMAX, SIG_IGN);
	if (chdir("/"))
		abort();
}

/* Memory is never used twice, so it is always zero. Each block follows its size. */
void *memalign(size_t alignment, size_t size)
{
	static size_t used;
	size_t start;

	if (!used && mmap(HEAP_START, HEAP_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != HEAP_START)
		abort();
	start = (used + sizeof(size) + alignment - 1) / alignment * alignment;
	if (size > HEAP_SIZE || start + size > HEAP_SIZE)
		abort();
	used = start + size;
	memcpy(HEAP_START + start - sizeof(size), &size, sizeof(size));
	return HEAP_START + start;
}

size_t malloc_usable_size(void *block)
{
	return block ? ((size_t *)block)[-1] : 0;
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = memalign(alignment, size);
	return 0;
}

void *malloc(size_t size)
{
	return memalign(ALIGNMENT, size);
}

void *calloc(size_t count, size_t size)
{
	return memalign(ALIGNMENT, count * size);
}

void *realloc(void *block, size_t size)
{
	const size_t old_size = malloc_usable_size(block);
	void *moved = memalign(ALIGNMENT, size);

	return block ? memcpy(moved, block, old_size < size ? old_size : size) : moved;
}

void free(void *block)
{
	(void)block;
}

/* The true value is an address, which Python hashes. */
pthread_t pthread_self(void)
{
	return 1;
}

int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
	(void)thread;
	(void)attributes;
	return ENOSYS;
}

ssize_t getrandom(void *buffer, size_t size, unsigned int flags)
{
	(void)flags;
	memset(buffer, 1, size);
	return (ssize_t)size;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	(void)clock;
	*now = (struct timespec){ .tv_sec = MOMENT };
	return 0;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
	(void)zone;
	*now = (struct timeval){ .tv_sec = MOMENT };
	return 0;
}

time_t time(time_t *now)
{
	if (now)
		*now = MOMENT;
	return MOMENT;
}
