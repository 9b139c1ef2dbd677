// SPDX-License-Identifier: GPL-2.0
#include "base/moment.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"

#define FORMS "write -2h, '2h ago', '2026-12-25 14:00', 14:00, today, now or @SECONDS"
#define DAY_S 86400
#define SECONDS_MAX (INT64_MAX / (int64_t)NS_PER_S - 1)
#define TEXT_MAX 64

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* Digits with an optional fraction, in billionths. Returns what follows, or NULL. */
static const char *read_number(const char *text, uint64_t *billionths)
{
	uint64_t whole = 0;

	if (!isdigit((unsigned char)*text))
		return NULL;
	for (; isdigit((unsigned char)*text); text++) {
		whole = whole * 10 + (uint64_t)(*text - '0');
		if (whole > SECONDS_MAX)
			return NULL;
	}
	*billionths = whole * NS_PER_S;
	if (*text != '.')
		return text;
	for (uint64_t place = NS_PER_S / 10; isdigit((unsigned char)*++text); place /= 10)
		*billionths += place * (uint64_t)(*text - '0');
	return text;
}

static uint64_t unit_seconds(const char *word, size_t length)
{
	static const struct {
		const char *names[5];
		uint64_t seconds;
	} units[] = {
		{ { "s", "sec", "secs", "second", "seconds" }, 1 },
		{ { "m", "min", "mins", "minute", "minutes" }, 60 },
		{ { "h", "hr", "hrs", "hour", "hours" }, 3600 },
		{ { "d", "day", "days" }, DAY_S },
		{ { "w", "week", "weeks" }, UINT64_C(7) * DAY_S },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++)
			if (strlen(units[i].names[j]) == length &&
			    strncasecmp(word, units[i].names[j], length) == 0)
				return units[i].seconds;
	return 0;
}

/* History has no future, so a bare "2h" is in the past too. */
static bool read_relative(const char *text, uint64_t now_ns, uint64_t *ns)
{
	*ns = now_ns;
	text = skip_spaces(text + (*text == '-'));
	do {
		uint64_t number, unit, back_ns;
		size_t length = 0;

		text = read_number(text, &number);
		if (!text)
			return false;
		text = skip_spaces(text);
		while (isalpha((unsigned char)text[length]))
			length++;
		unit = unit_seconds(text, length);
		if (!unit)
			return false;
		*ns -= __builtin_mul_overflow(number, unit, &back_ns) ? *ns : MIN(*ns, back_ns);
		text = skip_spaces(text + length);
	} while (*text && strcasecmp(text, "ago") != 0);
	return true;
}

/* Sets the day in @date, if the text starts with one. Returns what follows. */
static const char *read_day(const char *text, struct tm *date)
{
	struct tm read = {}, normal;
	const char *end = strptime(text, "%Y-%m-%d", &read);

	if (strncasecmp(text, "today", strlen("today")) == 0)
		return text + strlen("today");
	if (strncasecmp(text, "yesterday", strlen("yesterday")) == 0) {
		date->tm_mday--;
		return text + strlen("yesterday");
	}
	normal = read;
	if (!end || timegm(&normal) < 0 || normal.tm_mday != read.tm_mday)
		return text;
	*date = read;
	return end + (*end == 'T');
}

static bool read_calendar(const char *text, uint64_t now_ns, uint64_t *ns)
{
	time_t seconds = (time_t)(now_ns / NS_PER_S);
	struct tm date, clock = {}, zone = {};
	const char *rest, *end;

	if (!localtime_r(&seconds, &date))
		return false;
	rest = skip_spaces(read_day(text, &date));
	end = strptime(rest, "%H:%M:%S", &clock) ?: strptime(rest, "%H:%M", &clock);
	if (!end && (*rest || rest == text))
		return false;
	rest = skip_spaces(end ?: rest);
	date = (struct tm){ .tm_year = date.tm_year,
			    .tm_mon = date.tm_mon,
			    .tm_mday = date.tm_mday,
			    .tm_hour = clock.tm_hour,
			    .tm_min = clock.tm_min,
			    .tm_sec = clock.tm_sec,
			    .tm_isdst = -1 };
	if (*rest && strcasecmp(rest, "UTC") != 0) {
		end = strptime(rest, "%z", &zone);
		if (!end || *end)
			return false;
	}
	seconds = *rest ? timegm(&date) - zone.tm_gmtoff : mktime(&date);
	*ns = (uint64_t)MAX(seconds, 0) * NS_PER_S;
	return seconds <= SECONDS_MAX;
}

int moment_parse(const char *text, uint64_t now_ns, uint64_t *ns, struct error *error)
{
	char word[TEXT_MAX];
	const bool fits = snprintf(word, sizeof(word), "%s", skip_spaces(text)) < TEXT_MAX;
	bool read;

	for (size_t length = strlen(word); length && isspace((unsigned char)word[length - 1]);)
		word[--length] = '\0';
	*ns = now_ns;
	if (*word == '@')
		read = !*(read_number(word + 1, ns) ?: word);
	else
		read = strcasecmp(word, "now") == 0 || read_relative(word, now_ns, ns) ||
		       read_calendar(word, now_ns, ns);
	return fits && read ? 0 : error_set(error, -EINVAL, FORMS, "'%.64s' is not a time", text);
}

struct moment_text moment_format(uint64_t ns)
{
	const time_t seconds = (time_t)(ns / NS_PER_S);
	struct moment_text moment;
	struct tm date;

	if (!localtime_r(&seconds, &date) ||
	    !strftime(moment.text, sizeof(moment.text), "%F %T %Z", &date))
		return (struct moment_text){ "an unknown time" };
	return moment;
}
