// SPDX-License-Identifier: GPL-2.0
#include "object/parser/names.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#undef ARRAY_SIZE /* libiberty has its own */
#include "base/macro.h"
#include "object/protocol.h"

/* The demangler takes stack in proportion to a name's length. */
#define MANGLED_MAX 16384
#define DEMANGLED_MAX (TEXT_MAX / 2)

struct output {
	size_t length;
	jmp_buf too_long;
	char text[DEMANGLED_MAX];
};

static bool starts_with_word(const char *text, const char *word)
{
	const size_t length = strlen(word);

	return strncmp(text, word, length) == 0 && strchr(".@", text[length]);
}

/* Legacy Rust names have dots of their own, so only known words and numbers make a suffix. */
static bool is_clone_suffix(const char *dot)
{
	static const char *const words[] = { "isra",	    "constprop",  "part",
					     "llvm",	    "lto_priv",	  "__uniq",
					     "specialized", "localalias", "cold" };
	const size_t digits = strspn(dot + 1, "0123456789");

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (dot[-1] != '.' && starts_with_word(dot + 1, words[i]))
			return dot[1 + strlen(words[i])] != '.' || dot[2 + strlen(words[i])] != '.';
	return digits && strchr(".@", dot[1 + digits]);
}

size_t name_stem_length(const char *symbol)
{
	const char *at = *symbol ? strpbrk(symbol + 1, ".@") : NULL;

	while (at && *at == '.' && !is_clone_suffix(at))
		at = strpbrk(at + 1, ".@");
	return at ? (size_t)(at - symbol) : strlen(symbol);
}

bool name_is_cold(const char *symbol)
{
	for (const char *dot = strchr(symbol + name_stem_length(symbol), '.'); dot;
	     dot = strchr(dot + 1, '.'))
		if (starts_with_word(dot + 1, "cold"))
			return true;
	return false;
}

/*
 * Back-references let a short name expand without bound. The demanglers that take a callback are
 * made to keep their state on the stack, so they can be left by a jump.
 */
static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	if (length > sizeof(output->text) - output->length)
		longjmp(output->too_long, 1);
	memcpy(output->text + output->length, text, length);
	output->length += length;
}

char *name_demangle(const char *symbol, bool parameters)
{
	static struct output output;

	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R') ||
	    strlen(symbol) > MANGLED_MAX)
		return NULL;
	if (setjmp(output.too_long))
		return NULL;
	/* Rust first: its legacy names are also valid C++ ones. */
	output.length = 0;
	if (!rust_demangle_callback(symbol, 0, append, &output)) {
		output.length = 0;
		if (!cplus_demangle_v3_callback(symbol,
						DMGL_ANSI | DMGL_NO_RECURSE_LIMIT |
							(parameters ? DMGL_PARAMS : 0),
						append, &output))
			return NULL;
	}
	return output.length ? strndup(output.text, output.length) : NULL;
}

char *name_display(const char *symbol)
{
	const size_t length = name_stem_length(symbol);
	CLEANUP(free) char *stem = strndup(symbol, length);
	CLEANUP(free) char *demangled = stem ? name_demangle(stem, true) : NULL;
	char *display;

	if (!demangled || strlen(symbol) > MANGLED_MAX)
		return strdup(symbol);
	if (asprintf(&display, symbol[length] == '.' ? "%s [clone %s]" : "%s%s", demangled,
		     symbol + length) < 0)
		return NULL;
	return display;
}
