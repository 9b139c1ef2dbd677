// SPDX-License-Identifier: GPL-2.0
/*
 * Code that spans 255 MB, in three segments. The program fills the holes between them, as real code
 * would. The jumps to middle() are about as long as any can be, so those from a stub need veneers.
 */
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../counted.h"

#define CALLS 100

/* Being static, it has no landing pad. */
TRACED __attribute__((section(".middle"))) static long middle(long sum)
{
	COUNT();
	return sum + 1;
}

TRACED long low(long sum)
{
	COUNT();
	return middle(sum + 10);
}

TRACED __attribute__((section(".high"))) long high(long sum)
{
	COUNT();
	return middle(sum + 100);
}

/* The hole below this stays. Without it, the heap could follow high() at once. */
__attribute__((section(".top"), used)) static const char top = 1;

UNTRACED static void fill(uintptr_t from, uintptr_t to)
{
	const uintptr_t page = (uintptr_t)getpagesize();

	for (uintptr_t at = from / page * page, size; at < to; at += size) {
		for (size = (to - at + page - 1) / page * page; size > page;
		     size = size / page / 2 * page)
			if (mmap((void *)at, size, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
				 0) != MAP_FAILED)
				break;
	}
}

UNTRACED int main(void)
{
	long (*volatile distant)(long) = high;
	char line[16];

	fill((uintptr_t)low, (uintptr_t)high);
	puts("ready");
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		long sum = 0;

		for (int i = 0; i < CALLS; i++)
			sum = distant(low(sum));
		REQUIRE(sum == CALLS * 112);
		print_counts();
	}
	return 0;
}
