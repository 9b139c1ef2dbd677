/* SPDX-License-Identifier: GPL-2.0 */
/* Messages, the pager and colour. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Where text for people goes, and what that place can show. */
struct screen {
	FILE *out;
	bool is_terminal;
	bool colour;
	unsigned int width; /* 0 if it is no terminal */
};

#define NAMES_FOLDED "A ~ in a name stands for arguments; a pipe or --json has them in full.\n"

/* On a terminal, abbreviate @name for a line with @taken columns. Returns whether it changed. */
bool screen_fit(const struct screen *screen, char *name, unsigned int taken);

void terminal_init(void);

struct screen screen_of(FILE *out);

/* Standard output, through a pager if it is a terminal and @page is set. */
struct screen screen_paged(bool page);

/* Flush standard output and wait for the pager. Fails if output was lost. */
int terminal_finish(struct error *error);

/* Print a line, escaped. */
void print_line(FILE *out, const char *format, ...) PRINTF(2, 3);

/* The cause and the remedy, on standard error. */
void print_error(const struct error *error);

/* Say on standard error what is going on, if that is a terminal. NULL wipes the line. */
void print_progress(const char *text);
