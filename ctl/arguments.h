/* SPDX-License-Identifier: GPL-2.0 */
/* The command line, parsed. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strings.h"

/* Options, by the verbs that take them. Every verb takes those in no group. */
enum option_group {
	GROUP_TRACE = 1 << 0,
	GROUP_VIEW = 1 << 1,
	GROUP_JSON = 1 << 2,
	GROUP_INPUT = 1 << 3,
	GROUP_OUTPUT = 1 << 4,
	GROUP_FORMAT = 1 << 5,
	GROUP_ALL = 1 << 6,
	GROUP_SELECT = 1 << 7,
	GROUP_DRY_RUN = 1 << 8,
	GROUP_KERNEL = 1 << 9,
	GROUP_RANGE = 1 << 13,
	GROUP_DIFF = 1 << 14,
	GROUP_SLOW = 1 << 15,
};

#define TOP_DEFAULT 0
#define TOP_ALL SIZE_MAX

struct arguments {
	const struct verb *verb; /* NULL with --help or --version alone */
	struct strings words;	 /* what follows the verb and is no option */
	char **command;		 /* in their place, for a verb that runs one */

	struct strings patterns, excludes, debug_dirs;
	struct strings roots, slows, captured_arguments, captured_results;
	bool call_sites;
	const char *name, *engine, *exits, *budget, *duration;
	const char *pid_text;
	int32_t pid;
	bool children;
	bool count;

	const char *top_text, *sort, *by;
	const char *histogram;
	size_t top;
	bool slow;
	const char *callers; /* sets tree */
	bool tree, json;

	const char *input, *output, *format, *value;
	const char *since, *until;
	bool all, dry_run;

	const char *socket;
	bool no_ask_password;
	bool system_bus, no_pager, help, version;
};

/* An option as the help shows it. */
struct option_form {
	const char *name;
	char letter;
	const char *value; /* NULL for a flag */
	const char *help;
};

/* The option at @index among those of @verb, which may be NULL. Returns false past the last. */
bool arguments_option(const struct verb *verb, size_t index, struct option_form *form);

int arguments_parse(int argc, char **argv, struct arguments *arguments, struct error *error);

void arguments_clear(struct arguments *arguments);
#define arguments_clearp arguments_clear

/* The help for @verb, or for the tool if it is NULL. */
void arguments_help(const struct verb *verb);
