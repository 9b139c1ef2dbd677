// SPDX-License-Identifier: GPL-2.0
#include "session/focus.h"

#include <stdio.h>
#include <string.h>

#include "base/duration.h"

static int add(struct focuses *focuses, const char *option, const char *text, size_t length,
	       struct treatment treatment, struct error *error)
{
	CLEANUP(free) char *pattern = strndup(text, length);
	struct focus focus = { .option = option, .treatment = treatment };

	if (!length)
		return error_set(error, -EINVAL, "begin with a name or a glob",
				 "%s '%s' names no function", option, text);
	if (focuses->list.count == FOCUSES_MAX)
		return error_set(error, -E2BIG, "name fewer; one glob can stand for many",
				 "--root, --slow, --arg and --ret are given more than %d times",
				 FOCUSES_MAX);
	if (!pattern || ARRAY_RESERVE(&focuses->list, focuses->list.count + 1) < 0 ||
	    strings_add(&focus.pattern, pattern) < 0)
		return error_memory(error);
	focuses->list.items[focuses->list.count++] = focus;
	return 0;
}

static int add_root(struct focuses *focuses, const char *text, struct error *error)
{
	if (strcmp(text, "auto") == 0) {
		focuses->auto_roots = true;
		return 0;
	}
	focuses->has_roots = true;
	return add(focuses, "--root", text, strlen(text), (struct treatment){ .root = true },
		   error);
}

static int add_slow(struct focuses *focuses, const char *text, struct error *error)
{
	const char *sign = strrchr(text, '=');
	struct treatment treatment = {};

	if (!sign)
		return error_set(error, -EINVAL, "write GLOB=DURATION, such as 'handle_*=10ms'",
				 "--slow '%s' has no threshold", text);
	return duration_parse(sign + 1, &treatment.slow_ns, error) ?:
		       add(focuses, "--slow", text, (size_t)(sign - text), treatment, error);
}

/* The sign may also belong to the name, as in operator==. */
static int add_arguments(struct focuses *focuses, const char *text, struct error *error)
{
	const char *sign = strrchr(text, '=');
	struct treatment treatment = {};

	if (!sign || sign[1] < '0' || sign[1] > '9')
		return add(focuses, "--arg", text, strlen(text),
			   (struct treatment){ .captures = CAPTURE_BIT(0) }, error);
	for (const char *at = sign; *at; at += 2) {
		if (at[1] < '1' || at[1] > '0' + CAPTURE_ARGUMENTS || (at[2] && at[2] != ','))
			return error_set(error, -EINVAL,
					 "write GLOB=N[,N...], with each N from 1 to 6",
					 "'%s' is not a list of arguments", sign + 1);
		treatment.captures |= CAPTURE_BIT(at[1] - '1');
	}
	return add(focuses, "--arg", text, (size_t)(sign - text), treatment, error);
}

static int add_result(struct focuses *focuses, const char *text, struct error *error)
{
	return add(focuses, "--ret", text, strlen(text),
		   (struct treatment){ .captures = CAPTURE_BIT(CAPTURE_RESULT) }, error);
}

int focuses_parse(const struct request *request, struct focuses *focuses, struct error *error)
{
	const struct {
		const struct strings *texts;
		int (*add)(struct focuses *focuses, const char *text, struct error *error);
	} kinds[] = { { &request->roots, add_root },
		      { &request->slows, add_slow },
		      { &request->arguments, add_arguments },
		      { &request->results, add_result } };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (size_t j = 0; r == 0 && j < kinds[i].texts->count; j++)
			r = kinds[i].add(focuses, kinds[i].texts->items[j], error);
	if (r == 0 && request->count_only &&
	    (focuses->list.count || focuses->auto_roots || request->call_sites))
		return error_set(
			error, -EINVAL, "leave out --count",
			"--root, --slow, --arg, --ret and --call-sites need calls to be timed");
	return r;
}

void focuses_clear(struct focuses *focuses)
{
	for (size_t i = 0; i < focuses->list.count; i++)
		strings_clear(&focuses->list.items[i].pattern);
	free(focuses->list.items);
}

int focuses_note_idle(const struct focuses *focuses, struct strings *notes)
{
	for (size_t i = 0; i < focuses->list.count; i++) {
		const struct focus *focus = &focuses->list.items[i];
		CLEANUP(free) char *note = NULL;

		if (focus->matched)
			continue;
		if (asprintf(&note, "%s '%s' matched no function", focus->option,
			     focus->pattern.items[0]) < 0) {
			note = NULL;
			return -ENOMEM;
		}
		if (strings_add(notes, note) < 0)
			return -ENOMEM;
	}
	return 0;
}

void treatment_add(struct treatment *sum, const struct treatment *part)
{
	sum->root |= part->root;
	sum->captures |= part->captures;
	if (part->slow_ns)
		sum->slow_ns = sum->slow_ns ? MIN(sum->slow_ns, part->slow_ns) : part->slow_ns;
}
