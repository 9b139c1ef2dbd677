// SPDX-License-Identifier: GPL-2.0
#include "config/values.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"

#define VALUE_MAX 1e18
#define LOOPBACK "127.0.0.1"
#define NS_PER_DAY (86400 * NS_PER_S)

/* Largest first. A unit is written with the first of its names. */
struct unit {
	const char *names;
	uint64_t worth;
};

static const struct unit sizes[] = {
	{ "T TB TiB", 1ULL << 40 }, { "G GB GiB", 1ULL << 30 }, { "M MB MiB", 1ULL << 20 },
	{ "K KB KiB", 1ULL << 10 }, { "B byte bytes", 1 },	{},
};

static const struct unit times[] = {
	{ "y year years", 365 * NS_PER_DAY },
	{ "w week weeks", 7 * NS_PER_DAY },
	{ "d day days", NS_PER_DAY },
	{ "h hr hrs hour hours", 3600 * NS_PER_S },
	{ "m min mins minute minutes", 60 * NS_PER_S },
	{ "s sec secs second seconds", NS_PER_S },
	{ "ms msec", NS_PER_MS },
	{ "us usec \u00b5s", NS_PER_US },
	{ "ns nsec", 1 },
	{},
};

static bool is_among(const char *word, size_t length, const char *words)
{
	while (*words) {
		const size_t size = strcspn(words, " ");

		if (size == length && strncasecmp(word, words, length) == 0)
			return true;
		words += size + (words[size] == ' ');
	}
	return false;
}

int value_read_flag(const char *text, bool *flag, struct error *error)
{
	*flag = is_among(text, strlen(text), "yes y true on 1");
	if (*flag || is_among(text, strlen(text), "no n false off 0"))
		return 0;
	return error_set(error, -EINVAL, "write yes or no", "'%s' is neither yes nor no", text);
}

int value_read_count(const char *text, uint64_t *count, struct error *error)
{
	char *end;

	*count = strtoull(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end)
		return 0;
	return error_set(error, -EINVAL, "write it in digits alone, such as 5000",
			 "'%s' is not a whole number", text);
}

/* Read a number and its unit, add them to @sum and return what follows; or NULL. */
static const char *add_term(const char *text, const struct unit *units, double *sum)
{
	double number;
	const char *name = number_read(text, &number);
	size_t length;

	if (name == text)
		return NULL;
	name += strspn(name, " \t");
	length = strcspn(name, " \t0123456789");
	for (const struct unit *unit = units; unit->names; unit++) {
		if (is_among(name, length, unit->names)) {
			*sum += number * (double)unit->worth;
			return name + length + strspn(name + length, " \t");
		}
	}
	return NULL;
}

int value_read_size(const char *text, uint64_t *bytes, struct error *error)
{
	double sum;
	const char *rest = number_read(text, &sum);

	if (*rest) {
		sum = 0;
		rest = add_term(text, sizes, &sum);
	}
	if (!rest || *rest || sum < 1 || sum > VALUE_MAX)
		return error_set(error, -EINVAL,
				 "write a number above 0 with K, M, G or T, such as 256M",
				 "'%s' is not a size", text);
	*bytes = (uint64_t)sum;
	return 0;
}

int value_read_duration(const char *text, uint64_t *ns, struct error *error)
{
	const size_t length = strlen(text);
	const char *rest = text;
	double sum = 0.5;

	if (length > 1 && text[length - 1] == 'M' && !isalpha((unsigned char)text[length - 2]))
		return error_set(error, -EINVAL, "write min for minutes, or a number of days",
				 "'%s' may mean minutes or months", text);
	while (rest && *rest)
		rest = add_term(rest, times, &sum);
	if (!rest || sum < 1 || sum > VALUE_MAX)
		return error_set(error, -EINVAL,
				 "write a number above 0 with ms, s, m, h, d or w, such as 90s",
				 "'%s' is not a duration", text);
	*ns = (uint64_t)sum;
	return 0;
}

static int read_address(const char *text, size_t length, char **address, struct error *error)
{
	const bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
	struct in6_addr ignored;

	if (is_among(text, length, "localhost"))
		*address = strdup(LOOPBACK);
	else
		*address = bracketed ? strndup(text + 1, length - 2) : strndup(text, length);
	if (!*address)
		return error_memory(error);
	if (inet_pton(bracketed ? AF_INET6 : AF_INET, *address, &ignored) == 1)
		return 0;
	return error_set(
		error, -EINVAL,
		"write PORT for this host alone, 0.0.0.0:PORT for all, or another numeric address, such as [::1]:PORT",
		"'%s' does not begin with a numeric address", text);
}

int value_read_listen(const char *text, char **address, uint16_t *port, struct error *error)
{
	const char *colon = strrchr(text, ':');
	uint64_t number;

	free(TAKE_PTR(*address));
	if (is_among(text, strlen(text), "off no false none"))
		return 0;
	if (value_read_count(colon ? colon + 1 : text, &number, error) < 0 || !number ||
	    number > UINT16_MAX)
		return error_set(error, -EINVAL,
				 "write PORT or ADDRESS:PORT, with a port from 1 to 65535; or off",
				 "'%s' does not end in a port", text);
	*port = (uint16_t)number;
	return colon ? read_address(text, (size_t)(colon - text), address, error) :
		       read_address(LOOPBACK, strlen(LOOPBACK), address, error);
}

static const char *write_in(const struct unit *unit, uint64_t value, char *text)
{
	while (value % unit->worth)
		unit++;
	snprintf(text, VALUE_TEXT_SIZE, "%" PRIu64 "%.*s", value / unit->worth,
		 (int)strcspn(unit->names, " "), unit->names);
	return text;
}

const char *value_write_size(uint64_t bytes, char text[VALUE_TEXT_SIZE])
{
	return write_in(sizes, bytes, text);
}

const char *value_write_duration(uint64_t ns, char text[VALUE_TEXT_SIZE])
{
	const struct unit *unit = times;

	/* Not every reader of durations knows weeks and years. */
	while (unit->worth > NS_PER_DAY)
		unit++;
	return write_in(unit, ns, text);
}
