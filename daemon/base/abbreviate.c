// SPDX-License-Identifier: GPL-2.0
#include "base/abbreviate.h"

#include <string.h>

#define DEEPEST_FOLD 3

/* The length of a word at @at whose brackets enclose no arguments, or 0. */
static size_t plain_word(const char *at)
{
	static const char *const words[] = { "operator<=>", "operator<<",
					     "operator>>",  "operator<",
					     "operator>",   "operator()",
					     "->",	    "(anonymous namespace)" };

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		if (*at == *words[i] && strncmp(at, words[i], strlen(words[i])) == 0)
			return strlen(words[i]);
	return 0;
}

static bool brackets_pair(const char *at)
{
	int level = 0;

	while (*at && level >= 0) {
		const size_t word = plain_word(at);

		if (!word)
			level += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
		at += word ?: 1;
	}
	return level == 0;
}

static void fold(char *name, int depth)
{
	char *to = name;
	bool folded = false;
	int level = 0;

	for (const char *at = name; *at;) {
		const size_t word = plain_word(at), length = word ?: 1;
		const bool opens = !word && (*at == '<' || *at == '(');

		level -= !word && (*at == '>' || *at == ')');
		if (level < depth) {
			memmove(to, at, length);
			to += length;
		} else if (!folded) {
			*to++ = '~';
		}
		folded = level >= depth;
		level += opens;
		at += length;
	}
	*to = '\0';
}

bool abbreviate(char *name, size_t width)
{
	const size_t length = strlen(name);

	if (length <= width || !brackets_pair(name))
		return false;
	for (int depth = DEEPEST_FOLD; depth > 0 && strlen(name) > width; depth--)
		fold(name, depth);
	return strlen(name) < length;
}

const char *abbreviate_unscoped(const char *brief)
{
	const char *start = brief;

	for (const char *at = brief; *at && (*at != '(' || plain_word(at));
	     at += plain_word(at) ?: 1)
		if (at[0] == ':' && at[1] == ':' && at[2])
			start = at + 2;
	return start;
}
