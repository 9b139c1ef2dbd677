// SPDX-License-Identifier: GPL-2.0
/* What spans_thin() leaves of a timeline. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "profile/timeline.h"

/* The functions are letters, to spell what stays. */
static const struct span timeline[] = {
	{ .function = 'r', .depth = 0, .running = true },
	{ .function = 'a', .depth = 1, .duration_ns = 10 },
	{ .function = 'b', .depth = 2, .duration_ns = 10 },
	{ .function = 'c', .depth = 1, .duration_ns = 1 },
	/* Only forged events make a call outlast its caller. */
	{ .function = 'd', .depth = 2, .duration_ns = 2 },
	{ .function = 'e', .depth = 1, .running = true },
	{ .function = 'f', .depth = 2, .duration_ns = UINT64_MAX },
	{ .function = 'g', .depth = 3, .duration_ns = 5000 },
};

static void keeps_the_longest_with_their_callers(void **state)
{
	static const char *const left[] = { "re",     "ref",	"refg",	    "raefg",
					    "rabefg", "rabefg", "rabcdefg", "rabcdefg" };
	const uint32_t count = sizeof(timeline) / sizeof(*timeline);

	(void)state;
	for (uint32_t wanted = 0; wanted < sizeof(left) / sizeof(*left); wanted++) {
		struct span spans[sizeof(timeline) / sizeof(*timeline)];
		char letters[sizeof(timeline) / sizeof(*timeline) + 1] = "";
		const uint32_t kept = spans_thin(spans, timeline, count, wanted);

		for (uint32_t i = 0; i < kept; i++)
			letters[i] = (char)spans[i].function;
		assert_string_equal(letters, left[wanted]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_the_longest_with_their_callers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
