/* SPDX-License-Identifier: GPL-2.0 */
/* Support for the tests of daemon/object. Any failure fails the test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/array.h"
#include "object/object.h"

/* The path of a file built from fixtures/; it lasts until the next call. */
const char *fixture_path(const char *name);
struct object *fixture_open(const char *name);

/* The line of the instruction at @address in the disassembly of a fixture. The caller frees it. */
char *fixture_instruction(const char *name, uint64_t address);

#define ON_FILE(test, file)                                                          \
	{                                                                            \
		.name = #test " " file, .test_func = (test), .initial_state = (file) \
	}

/* The output of a shell command that must succeed. The caller frees it. */
char *command_output(const char *format, ...) PRINTF(1, 2);

/* Either pattern may be NULL. The caller frees the items. */
struct selection select_functions(struct object *object, const char *pattern, const char *exclude);

/* The only function that @pattern matches. */
const struct function *select_one(struct object *object, const char *pattern);

#define assert_contains(text, part)                                   \
	do {                                                          \
		const char *text_ = (text) ?: "(null)";               \
		if (!strstr(text_, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text_, part); \
	} while (0)
