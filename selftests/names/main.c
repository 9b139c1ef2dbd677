// SPDX-License-Identifier: GPL-2.0
/* A function of each awkward kind. Each line of input, and its end, calls each a known number of
 * times. */
#include <stdio.h>
#include <stdlib.h>

#include "names.h"

volatile int sink;

KEPT static void twin(void)
{
	sink += 1;
}

static inline __attribute__((always_inline)) void everywhere(void)
{
	sink += 2;
}

static inline __attribute__((always_inline)) void in_places(void)
{
	sink += 3;
}

static void (*volatile out_of_line)(void) = in_places;

KEPT void original(void)
{
	sink += 4;
}

void nickname(void) __attribute__((alias("original")));

KEPT __attribute__((weak)) void feeble(void)
{
	sink += 5;
}

KEPT static void fast(void)
{
	sink += 6;
}

KEPT static void slow(void)
{
	sink += 7;
}

static void (*resolve(void))(void)
{
	return sink ? slow : fast;
}

void chosen(void) __attribute__((ifunc("resolve")));

__attribute__((noinline)) static void cloned(int step, int unused __attribute__((unused)))
{
	if (sink < 0)
		abort();
	sink += step;
}

KEPT static void host(void)
{
	everywhere();
	in_places();
	out_of_line();
	twin();
	call_other_twin();
	original();
	nickname();
	feeble();
	chosen();
	cloned(8, sink);
	sink++;
}

int main(void)
{
	char line[16];

	do {
		puts("ready");
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin) && (host(), 1));
	host();
	return 0;
}
