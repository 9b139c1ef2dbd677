/* SPDX-License-Identifier: GPL-2.0 */
/* One configuration file as headings and settings, whatever they mean. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define CONFIG_FILE_MAX (1024 * 1024)
#define CONFIG_LINE_MAX 4096

struct setting {
	const char *key;   /* in lower case, with _ for - */
	const char *value; /* without its quotes and its comment */
	bool quoted;
};

/* The owner sets the two callbacks, whose failure ends the reading. */
struct syntax {
	int (*heading)(struct syntax *syntax, char *text, struct error *error);
	int (*setting)(struct syntax *syntax, const struct setting *setting, struct error *error);
	unsigned int line; /* the one being read, or at fault; 0 for the file as a whole */
};

/* The cause of a failure names neither the file nor the line. */
int syntax_read(struct syntax *syntax, const char *path, struct error *error);
