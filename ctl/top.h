/* SPDX-License-Identifier: GPL-2.0 */
/* The live view: top-lines.c has its numbers, top-keys.c its keys and top-draw.c its looks. */
#pragma once

#include <wchar.h>

#include "rows.h"

#define TOP_FILTER_MAX 64

/* In the order of the columns. */
enum top_sort {
	BY_CALLS,
	BY_TOTAL,
	BY_SELF,
	BY_P50,
	BY_P99,
	BY_MAX,
	BY_NAME,
	TOP_SORTS
};

/* In the order of the lines. */
enum top_role {
	ROLE_CALLER,
	ROLE_FUNCTION,
	ROLE_CALLEE
};

/* One export. Its order of functions is its own, so they are known across samples by key. */
struct top_sample {
	struct results results;
	struct strings names, keys;
	bool has_tree;
};

struct top_line {
	enum top_role role;
	const char *name, *key;
	const json_object *function;
	unsigned int marks;
	uint64_t values[BY_NAME]; /* calls and times are those of the span */
};

struct top {
	struct top_sample now, before; /* @before is empty if the span is the whole session */
	uint64_t span_ns;
	struct top_line *lines; /* they point into @now */
	size_t n_lines, cursor, first_shown, page;

	struct strings path; /* keys of the functions stepped into */
	char *selected;	     /* the key that the cursor follows, or NULL */
	enum top_role selected_role;
	enum top_sort sort;
	wchar_t filter[TOP_FILTER_MAX + 1];
	bool typing, help, colour, quit;
	bool late; /* the next sample is overdue */
};

/* Take in the next export. */
int top_load(struct top *top, int fd, bool has_tree, struct error *error);
void top_clear(struct top *top);
#define top_clearp top_clear

/* These return 0 or -ENOMEM. @key is a character, or the negative of a KEY_ code. */
int top_build_lines(struct top *top);
int top_press(struct top *top, int key);

void top_draw(struct top *top);
