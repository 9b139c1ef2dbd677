// SPDX-License-Identifier: GPL-2.0
#include "base/text.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macro.h"

static bool is_harmless(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} harmful[] = {
		{ 0x00, 0x1f },	    { 0x7f, 0x9f },	{ 0x061c, 0x061c },
		{ 0x200e, 0x200f }, { 0x2028, 0x202e }, { 0x2066, 0x2069 },
		{ 0xd800, 0xdfff }, { 0xfdd0, 0xfdef }, { 0x110000, UINT32_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(harmful); i++)
		if (code >= harmful[i].first && code <= harmful[i].last)
			return false;
	return (code & 0xfffe) != 0xfffe;
}

/* The length of the harmless character at @text, or 0. */
static size_t harmless_length(const uint8_t *text)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
	uint32_t code;

	if (length == 0)
		return text[0] >= ' ' && text[0] <= '~';
	if (length < 2 || length > 4)
		return 0;
	code = text[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3fU);
	}
	return code >= least[length] && is_harmless(code) ? length : 0;
}

char *text_escape(const char *text)
{
	char *escaped = malloc(strlen(text) * 4 + 1);
	char *end = escaped;

	if (!escaped)
		return NULL;
	while (*text) {
		const size_t length = harmless_length((const uint8_t *)text);

		if (length)
			end = mempcpy(end, text, length);
		else
			end += sprintf(end, "\\x%02x", (uint8_t)*text);
		text += length ? length : 1;
	}
	*end = '\0';
	return realloc(escaped, (size_t)(end - escaped) + 1) ?: escaped;
}

int text_copy(char **to, const char *from)
{
	*to = from ? strdup(from) : NULL;
	return from && !*to ? -ENOMEM : 0;
}
