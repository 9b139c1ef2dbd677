/* SPDX-License-Identifier: GPL-2.0 */
/* The running kernel's settings, and what they forbid even root. */
#pragma once

#include "base/error.h"

struct setting {
	char text[128]; /* empty if the kernel has none, or hides it */
};

enum lockdown {
	LOCKDOWN_UNKNOWN, /* the kernel has none, or hides it */
	LOCKDOWN_NONE,
	LOCKDOWN_INTEGRITY,
	LOCKDOWN_CONFIDENTIALITY,
};

/* The first line of the file at @path. */
struct setting host_setting(const char *path);

enum lockdown host_lockdown(void);

/* Each returns 0, or a negative errno with what stands in the way. */
int host_check_tracing(struct error *error);
int host_check_loading(struct error *error);
int host_check_unsigned(struct error *error); /* of loading a module without a signature */
