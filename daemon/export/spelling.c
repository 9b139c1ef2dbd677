// SPDX-License-Identifier: GPL-2.0
#include "export/spelling.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "object/parser/names.h"

#define CLONE " [clone ."

/* The demangler has left out any Rust hash, and name_display() has put the suffixes last. */
char *spelling_stem(const struct label *label)
{
	const char *name = label->name, *clone = strstr(name, CLONE);

	if (strcmp(name, label->symbol) == 0)
		return strndup(name, name_stem_length(name));
	return strndup(name, clone ? (size_t)(clone - name) : strcspn(name, "@"));
}

static void drop_parameters(char *name)
{
	char *at = strrchr(name, ')');
	size_t depth = 0;

	if (!at || strpbrk(at, ":>"))
		return;
	for (; at > name; at--) {
		depth += *at == ')';
		if (*at == '(' && --depth == 0) {
			*at = '\0';
			return;
		}
	}
}

/* Cuts out each part from @start to the @close that balances its last letter. */
static void drop_parts(char *name, const char *start, char open, char close)
{
	while ((name = strstr(name, start))) {
		const char *end = name + strlen(start);

		for (size_t depth = 1; depth && *end; end++)
			if (*end == open)
				depth++;
			else if (*end == close && end[-1] != '-')
				depth--;
		memmove(name, end, strlen(end) + 1);
	}
}

/* The name of a C++ template's instance starts with its return type. */
static const char *skip_return_type(const char *name)
{
	const char *start = name;
	long depth = 0;

	for (const char *at = name; *at && strncmp(at, "operator", strlen("operator")) != 0; at++) {
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
		if (*at == ' ' && depth == 0)
			start = at + 1;
	}
	return start;
}

static bool fits(const char *pattern, bool glob, const char *name)
{
	return (glob ? fnmatch(pattern, name, 0) : strcmp(pattern, name)) == 0;
}

/* Returns 1, 0 or -ENOMEM. */
static int label_fits(const char *pattern, bool glob, const struct label *label)
{
	CLEANUP(free) char *stem = spelling_stem(label);

	if (!stem)
		return -ENOMEM;
	for (size_t i = 0; i < label->aliases.count; i++)
		if (fits(pattern, glob, label->aliases.items[i]))
			return 1;
	if (fits(pattern, glob, label->name) || fits(pattern, glob, label->symbol) ||
	    fits(pattern, glob, stem))
		return 1;
	if (strcmp(label->name, label->symbol) == 0)
		return 0;
	drop_parameters(stem);
	if (fits(pattern, glob, skip_return_type(stem)))
		return 1;
	drop_parts(stem, "[abi:", '[', ']');
	drop_parts(stem, "::<", '<', '>');
	return fits(pattern, glob, skip_return_type(stem));
}

static long pick(const struct snapshot *snapshot, const char *pattern, bool glob, bool *picked)
{
	long count = 0;

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const int r = label_fits(pattern, glob, &snapshot->functions.items[i].label);

		if (r < 0)
			return r;
		picked[i] = r;
		count += r;
	}
	return count;
}

long spelling_pick(const struct snapshot *snapshot, const char *pattern, bool *picked)
{
	return pick(snapshot, pattern, false, picked) ?: pick(snapshot, pattern, true, picked);
}
