/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Failures that a user will read. Functions return a negative errno; those that know the cause
 * and the remedy also take a struct error and fill it on every failure.
 */
#pragma once

#include <errno.h>

#include "base/macro.h"

struct error {
	char cause[768];  /* lower case, no full stop: "process 7 does not exist" */
	char remedy[768]; /* what to do about it, in the same form */
};

void error_format(struct error *error, const char *remedy, const char *format, ...) PRINTF(3, 4);

/* Replace the remedy with one that needs formatting. */
void error_remedy(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Append the text of @code to the cause, and choose the remedy that usually fits it. */
void error_format_errno(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Fill @error and yield @code, a negative errno: "return error_set(error, -ESRCH, remedy, cause)".
 */
#define error_set(error, code, ...)               \
	({                                        \
		int code_ = (code);               \
		error_format(error, __VA_ARGS__); \
		code_;                            \
	})

/* The same for a failed system call with no better explanation than its errno. */
#define error_errno(error, code, ...)                          \
	({                                                     \
		int code_ = (code);                            \
		error_format_errno(error, code_, __VA_ARGS__); \
		code_;                                         \
	})

#define error_memory(error) error_errno(error, -ENOMEM, "an allocation failed")
