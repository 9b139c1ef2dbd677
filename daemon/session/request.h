/* SPDX-License-Identifier: GPL-2.0 */
/* What a client asks to have traced, as it said it. The tracer checks every field. */
#pragma once

#include <stdint.h>

#include "base/strings.h"

/* A zeroed request has the defaults. It owns its strings. */
struct request {
	struct strings targets; /* none for a launch */
	struct strings patterns;
	struct strings excludes;
	struct strings debug_dirs;
	struct strings roots, slows, arguments, results;
	char *name;
	char *engine;
	char *exits;
	char *budget;
	char *duration;
	int32_t pid; /* limits kernel targets to that process; or 0 */
	bool count_only;
	bool children;
	bool call_sites;
	bool is_rule; /* from the configuration, so the default budget is that of a rule */
};

int request_copy(struct request *to, const struct request *from);
bool request_equals(const struct request *a, const struct request *b);
void request_clear(struct request *request);
#define request_clearp request_clear
