// SPDX-License-Identifier: GPL-2.0
#include "base/duration.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"

#define DURATION_MAX_NS 1e18

static const struct unit {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "ns", 1 },
	{ "us", 1000 },
	{ "\u00b5s", 1000 },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ "d", 86400 * NS_PER_S },
};

int duration_parse(const char *text, uint64_t *ns, struct error *error)
{
	double number;
	const char *unit = number_read(text, &number);

	unit += strspn(unit, " ");
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		const double value = number * (double)units[i].ns + 0.5;

		if (strcmp(unit, units[i].name) == 0 && value >= 1 && value <= DURATION_MAX_NS) {
			*ns = (uint64_t)value;
			return 0;
		}
	}
	return error_set(error, -EINVAL,
			 "write a number above 0 with ns, us, ms, s, m, h or d, such as 2.5ms",
			 "'%s' is not a duration", text);
}
