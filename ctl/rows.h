/* SPDX-License-Identifier: GPL-2.0 */
/* The rows of a report. */
#pragma once

#include "results.h"

/* Why a row's numbers need care. */
enum mark {
	MARK_INEXACT = 1 << 0,
	MARK_UNTIMED = 1 << 1,
	MARK_PARTIAL = 1 << 2,
	MARK_UNWOUND = 1 << 3,
	MARK_CUT = 1 << 4,
	MARK_ESTIMATED = 1 << 5,
	MARK_GUESSED = 1 << 6,
	MARK_RECURSIVE = 1 << 7,
	MARK_INLINED = 1 << 8,
	MARK_ALSO_INLINED = 1 << 9,
	MARK_UNATTRIBUTED = 1 << 10,
	MARK_OTHER = 1 << 11,
	MARK_SAMPLED = 1 << 12,
	MARK_WINDOWED = 1 << 13,
};

unsigned int marks_of(const json_object *function, bool count_only);
struct cell format_marks(unsigned int marks);
/* The duration in field @key of @row, or a dash if nothing was timed. */
struct cell format_time(const json_object *row, const char *key);
void print_legend(FILE *out, unsigned int marks);

/*
 * The escaped name of each of the session's functions, with its place where several share one.
 * Returns 0 or -ENOMEM.
 */
int function_names(const json_object *session, struct strings *names);

struct rows {
	const struct results *results;
	struct strings names;
	struct screen screen;
	size_t top;
	const char *callers; /* as in --callers, or NULL */
	bool histogram;
	const char *by; /* as in --by, or NULL */

	bool folded; /* a name that was shown is abbreviated */
	size_t shown, available;
	unsigned int marks;	/* of the rows shown */
	struct strings reasons; /* why some of those are unattributed */
};

/* The name of a function that is about to be printed. */
const char *show_name(struct rows *rows, size_t function);

/* These return 0 or -ENOMEM. The first fills the names, fitted to the screen. */
int name_rows(struct rows *rows);
int print_flat(struct rows *rows);
int print_histograms(struct rows *rows);
int print_split(struct rows *rows);
int print_values(const struct rows *rows);
int print_tree(struct rows *rows);
