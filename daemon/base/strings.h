/* SPDX-License-Identifier: GPL-2.0 */
/* A list of owned strings. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"

/* A zeroed list is empty. */
struct strings {
	char **items;
	size_t count;
	size_t capacity;
};

/* These append a copy, and return 0 or -ENOMEM. */
int strings_add(struct strings *list, const char *text);
int strings_addf(struct strings *list, const char *format, ...) PRINTF(2, 3);
int strings_add_all(struct strings *list, const struct strings *more);

bool strings_contain(const struct strings *list, const char *text);
bool strings_equal(const struct strings *a, const struct strings *b);

/* A new string of the items with @separator between them, or NULL without memory. */
char *strings_join(const struct strings *list, const char *separator);

/* Also serves as CLEANUP(strings_clear). */
void strings_clear(struct strings *list);
#define strings_clearp strings_clear
