/* SPDX-License-Identifier: GPL-2.0 */
/* The options that single out functions: --root, --slow, --arg and --ret. They also trace them. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "profile/profile.h"
#include "session/request.h"

#define FOCUSES_MAX 64

struct focus {
	const char *option;
	struct strings pattern; /* one */
	struct treatment treatment;
	bool matched;
};

struct focuses {
	ARRAY(struct focus) list;
	bool has_roots;
	bool auto_roots;
};

/* @focuses needs focuses_clear() even after a failure. */
int focuses_parse(const struct request *request, struct focuses *focuses, struct error *error);
void focuses_clear(struct focuses *focuses);

/* Add a note for each option that has matched no function. Returns 0 or -ENOMEM. */
int focuses_note_idle(const struct focuses *focuses, struct strings *notes);

/* Give @sum all that @part asks for too. */
void treatment_add(struct treatment *sum, const struct treatment *part);
